#include "symbols/plt.h"

#include <elf.h>

#include <algorithm>
#include <bit>

#include "isa/a64.h"

namespace branchline::symbols {
namespace {

using namespace std::string_view_literals;
using Section = files::Binary::Section;

// A stub that starts at `offset` in its section, if `slot` has a relocation.
struct Load {
  size_t offset;
  uint64_t slot;
};

uint32_t word_at(std::string_view code, size_t offset) {
  if (offset > code.size() || code.size() - offset < sizeof(uint32_t)) return 0;
  return load<uint32_t>(reinterpret_cast<const uint8_t*>(code.data()) + offset);
}

// Where %ebx points in 32-bit code. mold differs from the other linkers.
const Section* base_of_got(const files::Binary& binary) {
  const Section* comment = binary.section(".comment");
  const bool by_mold =
      comment != nullptr && binary.contents(*comment).find("mold ") != std::string_view::npos;
  const Section* lazy = by_mold ? nullptr : binary.section(".got.plt");
  return lazy != nullptr ? lazy : binary.section(".got");
}

// Stubs are aligned to 8 bytes, and only a few kinds of instruction come before the load.
std::vector<Load> find_x86_loads(const files::Binary& binary, const Section& section,
                                 std::string_view code) {
  const bool wide = binary.machine() == EM_X86_64;
  const Section* got = wide ? nullptr : base_of_got(binary);
  std::vector<Load> loads;
  for (size_t start = 0; start < code.size(); start += 8) {
    size_t at = start;
    const auto take = [&](std::string_view opcode, size_t operand = 0) {
      if (at > code.size() || !code.substr(at).starts_with(opcode)) return false;
      at += opcode.size() + operand;
      return true;
    };
    take(wide ? "\xf3\x0f\x1e\xfa"sv : "\xf3\x0f\x1e\xfb"sv);  // endbr
    take(wide ? "\x41\xbb"sv : "\xb9"sv, 4);  // mold passes the index in a register
    take("\xf2"sv);                           // bnd
    // jmp *slot, or a retpoline's mov from it
    if (take("\xff\x25"sv, 4) || take(wide ? "\x4c\x8b\x1d"sv : "\x50\xa1"sv, 4)) {
      const auto operand = static_cast<int32_t>(word_at(code, at - 4));
      loads.push_back({start, wide ? section.address + at + operand : word_at(code, at - 4)});
    } else if (got != nullptr && (take("\xff\xa3"sv, 4) || take("\x50\x8b\x83"sv, 4))) {
      loads.push_back({start, static_cast<uint32_t>(got->address + word_at(code, at - 4))});
    } else {
      continue;
    }
    start = (at - 1) / 8 * 8;
  }
  return loads;
}

std::vector<Load> find_a64_loads(const Section& section, std::string_view code) {
  constexpr uint32_t kBtiC = 0xd503245f;
  std::vector<Load> loads;
  for (size_t at = 0; at < code.size(); at += 4) {
    const uint32_t page = word_at(code, at);
    const uint32_t next = word_at(code, at + 4);
    if (!isa::a64::is_adrp(page) || !isa::a64::is_load(next)) continue;
    loads.push_back(
        {at >= 4 && word_at(code, at - 4) == kBtiC ? at - 4 : at,
         isa::a64::formed_address(page, section.address + at) + isa::a64::offset(next)});
  }
  return loads;
}

std::vector<Load> find_a32_loads(const Section& section, std::string_view code) {
  constexpr uint32_t kAddIpPc = 0xe28fc000, kAddIpIp = 0xe28cc000, kLoadPc = 0xe5bcf000;
  constexpr uint32_t kLoadIpFromLiteral = 0xe59fc004;
  constexpr uint32_t kOperand = 0xfff;
  std::vector<Load> loads;
  for (size_t start = 0; start < code.size(); start += 4) {
    uint32_t word = word_at(code, start);
    uint32_t slot = section.address + start + 8;
    if (word == kLoadIpFromLiteral) loads.push_back({start, slot + 4 + word_at(code, start + 12)});
    if ((word & ~kOperand) != kAddIpPc) continue;
    size_t at = start;
    do {
      slot += std::rotr(word & 0xff, static_cast<int>(word >> 7 & 30));
      word = word_at(code, at += 4);
    } while ((word & ~kOperand) == kAddIpIp);
    if ((word & ~kOperand) == kLoadPc) loads.push_back({start, slot + (word & kOperand)});
  }
  return loads;
}

std::vector<Load> find_loads(const files::Binary& binary, const Section& section) {
  const std::string_view code = binary.contents(section);
  switch (binary.machine()) {
    case EM_X86_64:
    case EM_386: return find_x86_loads(binary, section, code);
    case EM_AARCH64: return find_a64_loads(section, code);
    case EM_ARM: return find_a32_loads(section, code);
    default: return {};
  }
}

}  // namespace

bool is_plt_section(std::string_view name) {
  return name == ".plt" || name.starts_with(".plt.") || name == ".iplt";
}

std::vector<PltStub> read_plt_stubs(const files::Binary& binary) {
  std::vector<PltStub> stubs;
  std::vector<uint64_t> slots;
  for (const Section& section : binary.sections()) {
    if (!is_plt_section(section.name)) continue;
    const std::vector<Load> loads = find_loads(binary, section);
    for (size_t i = 0; i < loads.size(); ++i) {
      const uint64_t end = i + 1 < loads.size() ? loads[i + 1].offset : section.size;
      stubs.push_back({section.file_offset + loads[i].offset, end - loads[i].offset});
      slots.push_back(loads[i].slot);
    }
  }
  const auto targets = binary.slot_targets(slots);
  for (size_t i = 0; i < stubs.size(); ++i) {
    stubs[i].callee = targets[i].name;
    stubs[i].resolver = targets[i].address;
  }
  std::erase_if(stubs, [](const PltStub& it) { return it.callee.empty() && it.resolver == 0; });
  return stubs;
}

}  // namespace branchline::symbols
