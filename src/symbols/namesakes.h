#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>

#include "symbols/image.h"
#include "symbols/symbol_table.h"

namespace branchline::symbols {

// What tells a function from others of its name.
struct Identity {
  const Image* image = nullptr;
  std::string_view linkage_name;
  std::string unit;   // its source file, if it is static or inlined
  std::string place;  // its offset, or for an inlined function "FILE:LINE"

  static Identity of(const Image& image, const SymbolTable::Entry& function);

  // What may follow its name after an '@', in this order: the binary's name, path, build ID and
  // number in the recording; the source file; the place. Some may be empty.
  std::array<std::string, 6> qualifiers() const;
};

struct Namesake {
  Identity identity;
  std::string name;  // printable
};

// Adds to equal names just what makes them differ: "f(int)", "strlen@ld.so", "init@a.c".
// The result does not depend on their order. With `binaries_are_shown`, a binary's name is taken to
// stand beside each function's already.
void tell_apart(std::span<Namesake> functions, bool binaries_are_shown = false);

}  // namespace branchline::symbols
