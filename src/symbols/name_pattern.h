#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "symbols/namesakes.h"

namespace branchline::symbols {

// A function's name as a user types it, taken as gdb takes it. It may leave out outer scopes,
// template arguments and what compilers add to their clones and tiers. It may have parameters, a
// source file in front ("a.c:init"), or the qualifiers that tell_apart() adds.
class NamePattern {
 public:
  explicit NamePattern(std::string_view typed);

  // `linkage_name` is one of the function's names.
  bool matches(std::string_view linkage_name, const Identity& function) const;

 private:
  // One way to read the text.
  struct Reading {
    std::string text;        // without the qualifiers
    std::string qualifiers;  // each with its '@'
    std::string name;        // canonical, as is the next
    std::optional<std::string> parameters;
    bool has_all_scopes;
  };

  void add_reading(std::string_view text, std::string_view qualifiers);

  std::vector<Reading> readings_;
};

// "f" for "f.constprop.0", "f.isra.0.part.1" and "f@@GLIBC_2.14".
std::string_view without_suffixes(std::string_view linkage_name);

// Whether a call from one function to another, which has the same name in the source, only carries
// the first call on: from a thunk or a wrapper, or into the part that GCC split off a function.
bool carries_on(std::string_view caller, std::string_view callee);

}  // namespace branchline::symbols
