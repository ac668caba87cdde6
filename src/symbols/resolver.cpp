#include "symbols/resolver.h"

#include <elf.h>
#include <linux/perf_event.h>

#include <algorithm>
#include <utility>

#include "isa/instruction.h"
#include "symbols/function_table.h"

namespace branchline::symbols {

namespace {

using perfdata::CpuMode;

// All but the symbol.
Location locate(ImageStore& images, const history::Memory& memory, uint64_t address, CpuMode mode) {
  Location location = {.address = address, .relative_address = address, .mode = mode};
  if (mode == CpuMode::kUser) location.mapping = memory.find_user(address);
  if (mode == CpuMode::kKernel) location.mapping = memory.find_kernel(address);
  const history::Mapping& mapping = location.mapping;
  if (mapping.file == nullptr) return location;
  location.image = &images.image(*mapping.file);
  location.relative_address = address - mapping.start + mapping.file_offset;
  location.reach = mapping.end - address;
  return location;
}

bool follows_call(const Location& location) {
  constexpr size_t kLongestCall = 8;
  const Image& image = *location.image;
  const uint64_t offset = image.offset_of(location.mapping, location.address);
  if (offset > image.bytes().size()) return false;
  const bool is_arm = image.machine() == EM_AARCH64 || image.machine() == EM_ARM;
  const isa::InstructionSet set =
      is_arm ? (image.is_64_bit() ? isa::InstructionSet::kA64 : isa::InstructionSet::kA32)
      : image.is_64_bit() ? isa::InstructionSet::kX86Bits64
                          : isa::InstructionSet::kX86Bits32;
  for (size_t length = is_arm ? 4 : 2; length <= std::min(offset, is_arm ? 4 : kLongestCall);
       ++length) {
    const auto last = isa::decode_instruction(image.bytes().subspan(offset - length, length), set);
    if (last && last->length == length && (last->flags & isa::branch::kCall) != 0) return true;
  }
  return false;
}

}  // namespace

uint64_t Location::position() const {
  return mapping.file->kind == history::File::Kind::kModule ? address : relative_address;
}

Location resolve(ImageStore& images, const history::Memory& memory, uint64_t address,
                 CpuMode mode) {
  Location location = locate(images, memory, address, mode);
  if (location.image == nullptr) return location;
  location.symbol = location.image->symbols().find(location.position(), &location.reach);
  if (location.symbol != nullptr)
    location.symbol_offset = location.position() - location.symbol->start;
  return location;
}

Location resolve_function(ImageStore& images, const history::Memory& memory, uint64_t address,
                          CpuMode mode) {
  Location location = locate(images, memory, address, mode);
  if (location.image == nullptr) return location;
  const FunctionTable::Part part = location.image->functions().at(location.position());
  location.symbol = part.function;
  location.reach = std::min(location.reach, part.end - location.position());
  if (location.symbol != nullptr)
    location.symbol_offset = location.position() - location.symbol->start;
  return location;
}

Resolver::Resolver(ImageStore& images, Search search)
    : images_(images), search_(search), slots_(size_t{1} << kSlotBits) {}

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
  bool is_return_address = false;
  for (const uint64_t entry : callchain) {
    if (frames.size() >= max_depth) return;
    const bool is_caller = std::exchange(is_return_address, entry < PERF_CONTEXT_MAX);
    if (entry < PERF_CONTEXT_MAX) {
      Location& frame = frames.emplace_back(resolve(memory, entry, mode));
      if (!is_caller || frame.image == nullptr || frame.symbol_offset != 0) continue;
      // A call that ends its function has a return address in whatever comes next.
      const Location& call = resolve(memory, entry - 1, mode);
      if (call.image == frame.image && call.symbol != frame.symbol && follows_call(frame)) {
        frame.symbol = call.symbol;
        frame.symbol_offset = call.symbol != nullptr ? call.symbol_offset + 1 : 0;
      }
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

}  // namespace branchline::symbols
