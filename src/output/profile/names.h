#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "base/warnings.h"
#include "output/profile/compiler.h"
#include "output/profile/target.h"
#include "symbols/source_line.h"

// Compilers and coverage know a function by the symbol that it had before it was optimised.
namespace branchline::output::profile {

// "f" for "f.constprop.0.cold" and for "f@@V1".
std::string_view original_name(std::string_view symbol);

// "f" for "f.1". Clang's LTO numbers the static functions that have a namesake.
std::string_view without_number(std::string_view symbol);

// Whether GCC split it off a function whose first lines are elsewhere. To call it is not to enter
// that function again.
bool is_split_part(std::string_view symbol);

// The name of the function that has code at a position, and that DWARF describes as `frame`, if at
// all. Empty if it has none.
std::string_view name_of_function(const Target& target, uint64_t position,
                                  const symbols::SourceFrame& frame);

// The symbol of a function that was inlined at a position. Empty if neither DWARF nor a body in the
// same unit tells it.
std::string_view symbol_of_inlined(const Target& target, uint64_t position,
                                   const symbols::SourceFrame& frame);

// Finds the functions of different files that a compiler would take for one.
class Namesakes {
 public:
  void add(std::string_view name, std::string_view file);
  void warn(const Compiler& reader, Warnings& warnings) const;

 private:
  std::map<std::string_view, std::string_view> files_;
  std::set<std::string_view> shared_;
};

// The bytes as they are, since the reader compares them, unless they would break a line.
std::string on_one_line(std::string_view text);

}  // namespace branchline::output::profile
