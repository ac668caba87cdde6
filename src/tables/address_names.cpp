#include "tables/address_names.h"

#include <algorithm>

namespace branchline::tables {

void AddressNames::Site::enter_in(uint64_t batch_stamp, Dictionary& functions, Dictionary& dsos) {
  const auto index_of = [batch_stamp](Text& text, Dictionary& dictionary) {
    Memo& memo = text.second;
    if (memo.stamp != batch_stamp) memo = {batch_stamp, dictionary.add(text.first)};
    return memo.index;
  };
  stamp = batch_stamp;
  function_index = index_of(*function_text, functions);
  dso_index = index_of(*dso_text, dsos);
}

AddressNames::Site AddressNames::site_named(std::string_view function, std::string_view dso) {
  return {&*functions_.try_emplace(function).first, &*dsos_.try_emplace(dso).first};
}

AddressNames::Slot AddressNames::resolve(const history::Memory& memory, uint64_t address,
                                         perfdata::CpuMode mode) {
  const symbols::Location location = symbols::resolve(images_, memory, address, mode);
  Site* site = &unmapped_;
  if (location.image != nullptr) {
    const auto [entry, is_new] = sites_.try_emplace({location.image, location.symbol});
    if (is_new) {
      entry->second = site_named(location.symbol != nullptr ? location.symbol->name : kUnknownName,
                                 location.image->long_name());
    }
    site = &entry->second;
  }
  const auto reach = static_cast<uint32_t>(std::clamp<uint64_t>(location.reach, 1, UINT32_MAX));
  return {address, memory.version, site, reach, mode};
}

}  // namespace branchline::tables
