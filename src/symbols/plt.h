#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "files/binary.h"

namespace branchline::symbols {

// .plt, .plt.sec, .plt.got and .iplt.
bool is_plt_section(std::string_view name);

struct PltStub {
  uint64_t start;  // a file offset
  uint64_t size;
  std::string_view callee;  // empty for an ifunc of the file itself
  uint64_t resolver;        // the address of that ifunc
};

// Each linker lays its stubs out differently, but all load their target from a slot of the GOT.
// So this finds those loads, and the slot's relocation names the callee.
std::vector<PltStub> read_plt_stubs(const files::Binary& binary);

}  // namespace branchline::symbols
