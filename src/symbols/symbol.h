#pragma once

#include <cstdint>
#include <string_view>

namespace branchline::symbols {

// There is one object for each symbol of an image, so its address identifies it.
struct Symbol {
  std::string_view name;  // demangled and printable
  uint64_t start;         // a file offset; an address for JIT code and for kallsyms
  uint64_t size;
  uint8_t binding = 0;  // STB_*
};

}  // namespace branchline::symbols
