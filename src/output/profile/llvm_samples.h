#pragma once

#include <string_view>
#include <vector>

#include "base/warnings.h"
#include "output/profile/executed.h"
#include "output/profile/samples.h"
#include "query/contexts/context_counts.h"

namespace branchline::output::profile {

// What a file for clang's -fprofile-sample-use holds.
struct LlvmProfile {
  SampleProfile functions;
  bool has_probes = false;  // in place of lines
  // Samples::inlined then has all the calls that have a context, and totals leave them out.
  bool has_contexts = false;
  std::vector<std::string_view> never_ran;  // sorted
  bool is_folded = false;  // so a function without counts may have run in the code of another
};

// These throw Error unless the binary describes what ran. The names in a profile point into the
// binary and the counts.
LlvmProfile flat_llvm_profile(const Executed& executed, Warnings& warnings);
LlvmProfile llvm_profile_by_context(const Executed& executed,
                                    const query::contexts::ContextCounts& contexts,
                                    Warnings& warnings);

}  // namespace branchline::output::profile
