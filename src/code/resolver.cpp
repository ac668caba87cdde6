#include "code/resolver.h"

#include <linux/perf_event.h>

#include "code/symbol_table.h"

namespace branchline::code {

using perfdata::CpuMode;

Location resolve(ImageStore& images, const history::Memory& memory, uint64_t address,
                 CpuMode mode) {
  Location location = {.address = address, .relative_address = address, .mode = mode};
  if (mode == CpuMode::kUser) location.mapping = memory.find_user(address);
  if (mode == CpuMode::kKernel) location.mapping = memory.find_kernel(address);
  const history::Mapping& mapping = location.mapping;
  if (mapping.file == nullptr) return location;

  location.image = &images.image(*mapping.file);
  location.relative_address = address - mapping.start + mapping.file_offset;
  const bool by_address = mapping.file->kind == history::File::Kind::kModule;
  const uint64_t position = by_address ? address : location.relative_address;
  location.reach = mapping.end - address;
  location.symbol = location.image->symbols().find(position, &location.reach);
  if (location.symbol == nullptr) return location;
  location.symbol_offset = position - location.symbol->start;
  // For a symbol without a size, such as lld's PLT entries, perf 6.1 takes the start off twice.
  if (location.symbol->size == 0) location.symbol_offset -= mapping.start;
  return location;
}

Resolver::Resolver(ImageStore& images) : images_(images), slots_(size_t{1} << kSlotBits) {}

const Location& Resolver::resolve_target(const history::Memory& memory, uint64_t address,
                                         CpuMode mode) {
  const Location& location = resolve(memory, address, mode);
  if (location.image != nullptr || (mode != CpuMode::kUser && mode != CpuMode::kKernel)) {
    return location;
  }
  return resolve(memory, address, address >> 63 != 0 ? CpuMode::kKernel : CpuMode::kUser);
}

const Location& Resolver::resolve_anywhere(const history::Memory& memory, uint64_t address) {
  const Location& location = resolve(memory, address, CpuMode::kUser);
  return location.image != nullptr ? location : resolve(memory, address, CpuMode::kKernel);
}

void Resolver::resolve_callchain(const history::Memory& memory, std::span<const uint64_t> callchain,
                                 size_t max_depth, std::vector<Location>& frames) {
  frames.clear();
  CpuMode mode = CpuMode::kUser;
  for (const uint64_t entry : callchain) {
    if (frames.size() >= max_depth) return;
    if (entry < PERF_CONTEXT_MAX) {
      frames.push_back(resolve(memory, entry, mode));
    } else if (entry == PERF_CONTEXT_USER) {
      mode = CpuMode::kUser;
    } else if (entry == PERF_CONTEXT_KERNEL) {
      mode = CpuMode::kKernel;
    } else if (entry == PERF_CONTEXT_HV) {
      mode = CpuMode::kHypervisor;
    } else {
      frames.clear();
      return;
    }
  }
}

}  // namespace branchline::code
