#pragma once

#include <string>

#include "perfdata/features.h"

// The header's lines for the BPF programs that were loaded during a recording.
namespace branchline::perf_compat {

void append_bpf_programs(std::string& out, const perfdata::Features& features);
void append_bpf_type_tables(std::string& out, const perfdata::Features& features);

}  // namespace branchline::perf_compat
