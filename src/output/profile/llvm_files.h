#pragma once

#include <string>

#include "output/profile/llvm_samples.h"

namespace branchline::output::profile {

// It has no room for LlvmProfile::never_ran.
std::string llvm_text(const LlvmProfile& profile);
// What LLVM calls the extensible binary format.
std::string llvm_extbinary(const LlvmProfile& profile);

}  // namespace branchline::output::profile
