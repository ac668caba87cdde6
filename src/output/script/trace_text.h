#pragma once

// The fields that only samples from trace have.

#include <string>

#include "analysis/sample.h"

namespace branchline::output::script {

void append_flags(std::string& out, code::BranchFlags flags);
// The details of a ptwrite, power or psb sample.
void append_synthesized(std::string& out, const analysis::Sample& sample);
void append_ipc(std::string& out, const analysis::Sample& sample);

}  // namespace branchline::output::script
