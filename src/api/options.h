#pragma once

#include "analysis/session.h"

namespace branchline::api {

// From the arguments of branchline_open(). Throws UsageError.
analysis::SessionOptions session_options(const char* path, const char* const* options);

}  // namespace branchline::api
