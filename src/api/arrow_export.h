#pragma once

// Our batches in the structs of Arrow's C data interface, without a copy. A reader may move any
// child out of its parent and keep it, so each holds on to what it needs.

#include <branchline/arrow.h>

#include <memory>

#include "tables/batch.h"

namespace branchline::api {

ArrowSchema arrow_schema(tables::Columns columns);
// The batch must be sealed.
ArrowArray arrow_array(const std::shared_ptr<const tables::Batch>& batch);

}  // namespace branchline::api
