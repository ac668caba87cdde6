#pragma once

#include <branchline/arrow.h>

#include <memory>

#include "api/reader.h"
#include "api/table_input.h"

namespace branchline::api {

// See branchline_table().
ArrowArrayStream stream_of(const tables::Table& table, std::shared_ptr<Reader> reader,
                           TableInput input, int (*poll)(void*), void* state);

}  // namespace branchline::api
