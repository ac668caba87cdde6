#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "output/profile/target.h"
#include "symbols/source_line.h"

// Compilers and coverage know a function by the symbol that it had before it was optimised.
namespace branchline::output::profile {

// "f" for "f.constprop.0.cold" and for "f@@V1".
std::string_view original_name(std::string_view symbol);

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

// The bytes as they are, since the reader compares them, unless they would break a line.
std::string on_one_line(std::string_view text);

}  // namespace branchline::output::profile
