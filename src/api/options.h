#pragma once

#include "perf_compat/samples/sample_session.h"

namespace branchline::api {

struct Options {
  perf_compat::samples::SampleOptions session;
  bool copies_files = true;
};

enum class OptionsOf : bool { kRecording, kTable };

// From the arguments of branchline_open() or branchline_table(). Throws UsageError.
Options parse_options(const char* path, const char* const* options,
                      OptionsOf owner = OptionsOf::kRecording);

}  // namespace branchline::api
