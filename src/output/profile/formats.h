#pragma once

#include <string>

#include "base/task_pool.h"
#include "base/warnings.h"
#include "output/profile/counts.h"
#include "output/profile/executed.h"
#include "output/profile/target.h"

// Each returns a whole profile. Those that need source lines throw Error if no code that ran has
// any.
namespace branchline::output::profile {

// AutoFDO's text input, by file offset.
std::string autofdo_text(const Counts& ran, const Target& target, TaskPool& pool);
// The same for AutoFDO 0.19, which counts from the address of the first segment.
std::string old_autofdo_text(const Counts& ran, const Target& target, TaskPool& pool);
// llvm-profgen's unsymbolized input.
std::string profgen_text(const Counts& ran, const Target& target, TaskPool& pool);
// BOLT's pre-aggregated input.
std::string bolt_text(const Counts& ran, const Target& target, TaskPool& pool);
// What the GCC that built the binary reads with -fauto-profile.
std::string gcc_bytes(const Executed& executed, Warnings& warnings);
// An lcov tracefile.
std::string lcov_text(const Executed& executed, Warnings& warnings);

}  // namespace branchline::output::profile
