#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/warnings.h"
#include "output/profile/compiler.h"
#include "output/profile/executed.h"

namespace branchline::output::profile {

// With -gline-tables-only, clang describes only the functions that have inlined calls, and those
// only by name. What it generates itself, such as __cxx_global_var_init, never has more.
bool has_bare_lines(const std::vector<symbols::SourceFrame>& frames);

// What the debug information says of the code that ran, and what it lacks.
class Survey {
 public:
  explicit Survey(const Executed& executed);

  // A position in each function that ran and that DWARF describes.
  const std::vector<uint64_t>& functions() const { return functions_; }
  // The newest, since a toolchain's libraries are not newer than its compiler. 0 if there is none.
  unsigned gcc_version() const { return gcc_version_; }
  bool has_probes() const { return has_probes_; }
  // How many of the instructions that ran are in those functions.
  uint64_t usable() const { return usable_; }

  // Throws Error unless a compiler could use a profile, and warns of what that will lack.
  void check_for(Compiler::Family reader, Warnings& warnings) const;
  // Coverage needs only lines, but is better with functions.
  void check_for_coverage(Warnings& warnings) const;

 private:
  std::string missing_units() const;
  std::string bare_lines() const;

  const Executed& executed_;
  std::vector<uint64_t> functions_;
  unsigned gcc_version_ = 0;
  bool has_llvm_ = false;
  bool has_probes_ = false;
  // Numbers of instructions.
  uint64_t usable_ = 0;
  uint64_t in_missing_units_ = 0;
  uint64_t with_bare_lines_ = 0;
  std::string missing_file_;
};

}  // namespace branchline::output::profile
