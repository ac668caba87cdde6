#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "perfdata/record.h"
#include "perfdata/recording.h"

namespace branchline::perf_compat {

// One record as `script -D` prints it: its bytes, then its fields. In perf's output a listing of
// packets follows an AUXTRACE record. A sample is followed by append_dump_location(), its
// ordinary line, and a listing of any AUX data.
void append_dump(std::string& out, const perfdata::Recording& recording,
                 const perfdata::Record& record);

// Where a sample was. `dso` is "[hypervisor]" or "<not found>" if no map holds its address.
void append_dump_location(std::string& out, std::string_view comm, int32_t tid,
                          std::string_view dso);

}  // namespace branchline::perf_compat
