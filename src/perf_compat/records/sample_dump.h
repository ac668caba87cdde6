#pragma once

#include <string>
#include <string_view>

#include "perfdata/record.h"
#include "perfdata/sample.h"

namespace branchline::perf_compat {

// What follows "PERF_RECORD_SAMPLE" in `script -D`.
void append_sample_dump(std::string& out, const perfdata::Record& record,
                        const perfdata::Sample& sample, std::string_view arch);

}  // namespace branchline::perf_compat
