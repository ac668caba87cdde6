#pragma once

// The fields that only samples from trace have.

#include <string>

#include "perf_compat/samples/sample.h"

namespace branchline::perf_compat::script {

void append_flags(std::string& out, isa::BranchFlags flags);
// The details of a ptwrite, power or psb sample.
void append_synthesized(std::string& out, const samples::Sample& sample);
void append_ipc(std::string& out, const samples::Sample& sample);

}  // namespace branchline::perf_compat::script
