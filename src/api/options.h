#pragma once

#include "analysis/sample_session.h"

namespace branchline::api {

struct Options {
  analysis::SampleOptions session;
  bool copies_files = true;
};

// From the arguments of branchline_open(). Throws UsageError.
Options parse_options(const char* path, const char* const* options);

}  // namespace branchline::api
