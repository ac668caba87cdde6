#pragma once

#include "perf_compat/samples/sample_session.h"

namespace branchline::api {

struct Options {
  perf_compat::samples::SampleOptions session;
  bool copies_files = true;
};

// From the arguments of branchline_open(). Throws UsageError.
Options parse_options(const char* path, const char* const* options);

}  // namespace branchline::api
