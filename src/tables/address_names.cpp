#include "tables/address_names.h"

#include <algorithm>

namespace branchline::tables {

AddressNames::Slot AddressNames::resolve(const history::Memory& memory, uint64_t address,
                                         perfdata::CpuMode mode) {
  const symbols::Location location = symbols::resolve(images_, memory, address, mode);
  Site* site = &unmapped_;
  if (location.image != nullptr) {
    const Site found{location.symbol != nullptr ? location.symbol->name : kUnknownName,
                     location.image->long_name()};
    site = &sites_.try_emplace({location.image, location.symbol}, found).first->second;
  }
  const auto reach = static_cast<uint32_t>(std::clamp<uint64_t>(location.reach, 1, UINT32_MAX));
  return {address, memory.version, site, reach, mode};
}

}  // namespace branchline::tables
