#pragma once

#include "output/profile/executed.h"
#include "output/profile/llvm_samples.h"

namespace branchline::output::profile {

// Fills in LlvmProfile::never_ran. Clang takes those functions for cold, and any other that has no
// counts for new. The counts must lack nothing.
void list_cold_code(const Executed& executed, LlvmProfile& profile);

}  // namespace branchline::output::profile
