#pragma once

#include <cstdint>
#include <span>

#include "formats/pt/config.h"
#include "trace/block_cache.h"

namespace branchline::formats::pt {

// Whether the address filters keep the code at an address out of the trace.
inline bool is_filtered_out(std::span<const AddressFilter> filters,
                            const trace::BlockCache::View& view, uint64_t address) {
  std::string_view file;
  uint64_t position = address;
  if (address < view.kernel_start) {
    const history::Mapping mapping = view.find(address);
    if (mapping.file == nullptr) return false;
    file = mapping.file->path;
    position = address - mapping.start + mapping.file_offset;
  }
  bool limited = false;
  bool inside = false;
  for (const AddressFilter& filter : filters) {
    const bool covers = position - filter.start < filter.size && filter.file == file;
    if (covers && !filter.traces) return true;
    limited = limited || filter.traces;
    inside = inside || covers;
  }
  return limited && !inside;
}

}  // namespace branchline::formats::pt
