#pragma once

#include "analysis/session.h"

namespace branchline::api {

struct Options {
  analysis::SessionOptions session;
  bool copies_files = true;
};

// From the arguments of branchline_open(). Throws UsageError.
Options parse_options(const char* path, const char* const* options);

}  // namespace branchline::api
