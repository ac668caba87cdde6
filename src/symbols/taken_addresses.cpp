#include "symbols/taken_addresses.h"

#include <elf.h>

#include <algorithm>
#include <array>

#include "isa/a64.h"

namespace branchline::symbols {
namespace {

struct Found {
  std::vector<uint64_t> addresses;
  std::vector<uint64_t> slots;  // that are loaded from
};

Found scan_x86(Bytes code, uint64_t address) {
  constexpr uint8_t kLea = 0x8d, kLoad = 0x8b, kMoveImmediate = 0xc7, kMoveToRegister = 0xb8;
  Found found;
  for (size_t at = 1; at + 4 <= code.size(); ++at) {
    const auto operand = load<int32_t>(&code[at]);
    const uint8_t opcode = at >= 2 ? code[at - 2] : 0;
    const bool is_relative = (code[at - 1] & 0xc7) == 0x05;
    const bool is_cmov = at >= 3 && code[at - 3] == 0x0f && (opcode & 0xf0) == 0x40;
    if (is_relative && opcode == kLea) found.addresses.push_back(address + at + 4 + operand);
    if (is_relative && (opcode == kLoad || is_cmov))
      found.slots.push_back(address + at + 4 + operand);
    if ((code[at - 1] & 0xf8) == kMoveToRegister || opcode == kMoveImmediate) {
      found.addresses.push_back(operand);
    }
  }
  return found;
}

// Branches are not followed, so an offset is tried on each page that its register has held.
Found scan_a64(Bytes code, uint64_t address) {
  constexpr size_t kMostPages = 16;
  std::array<std::vector<uint64_t>, 32> pages;
  Found found;
  for (size_t at = 0; at + 4 <= code.size(); at += 4) {
    const auto word = load<uint32_t>(&code[at]);
    if (isa::a64::is_adr(word))
      found.addresses.push_back(isa::a64::formed_address(word, address + at));
    if (isa::a64::is_adrp(word)) {
      std::vector<uint64_t>& held = pages[isa::a64::target_register(word)];
      if (held.size() == kMostPages) held.erase(held.begin());
      held.push_back(isa::a64::formed_address(word, address + at));
    }
    if (!isa::a64::is_add(word) && !isa::a64::is_load(word)) continue;
    for (const uint64_t page : pages[isa::a64::base_register(word)]) {
      (isa::a64::is_add(word) ? found.addresses : found.slots)
          .push_back(page + isa::a64::offset(word));
    }
  }
  return found;
}

}  // namespace

std::vector<uint64_t> find_taken_addresses(const files::Binary& binary, uint64_t start,
                                           uint64_t end) {
  const auto segment = std::ranges::find_if(binary.segments(), [&](const files::Segment& one) {
    return one.executable && start - one.file_offset < one.file_size;
  });
  if (segment == binary.segments().end() || start > end || end > binary.bytes().size()) return {};
  const Bytes code = binary.bytes().subspan(start, end - start);
  const uint64_t address = start - segment->file_offset + segment->address;
  Found found = binary.machine() == EM_AARCH64 ? scan_a64(code, address) : scan_x86(code, address);

  const std::vector<files::Binary::SlotTarget> targets = binary.slot_targets(found.slots);
  for (size_t i = 0; i < targets.size(); ++i) {
    found.addresses.push_back(targets[i].address != 0 ? targets[i].address
                                                      : binary.word_at(found.slots[i]));
  }
  std::vector<uint64_t> offsets;
  for (const uint64_t taken : found.addresses) {
    const files::Segment* home = binary.segment_at(taken);
    if (home != nullptr && home->executable) {
      offsets.push_back(taken - home->address + home->file_offset);
    }
  }
  return offsets;
}

}  // namespace branchline::symbols
