#include <algorithm>
#include <array>
#include <cstring>

#include "emulate/plugin/guest.h"
#include "emulate/plugin/memory.h"

namespace branchline::emulate::plugin {
namespace {

struct Encoding {
  uint32_t mask;
  uint32_t bits;

  bool matches(uint32_t word) const { return (word & mask) == bits; }
};

struct BranchEncoding : Encoding {
  BranchKind kind;
  unsigned offset_shift = 0;
  unsigned offset_width = 0;
};

// The register forms include those that authenticate their pointer.
constexpr std::array<BranchEncoding, 9> kBranches = {{
    {{0xfc000000, 0x14000000}, BranchKind::kJump, 0, 26},         // B
    {{0xfc000000, 0x94000000}, BranchKind::kCall, 0, 26},         // BL
    {{0xff000000, 0x54000000}, BranchKind::kConditional, 5, 19},  // B.cond
    {{0x7e000000, 0x34000000}, BranchKind::kConditional, 5, 19},  // CBZ, CBNZ
    {{0x7e000000, 0x36000000}, BranchKind::kConditional, 5, 14},  // TBZ, TBNZ
    {{0xfefff000, 0xd61f0000}, BranchKind::kIndirectJump},        // BR
    {{0xfefff000, 0xd63f0000}, BranchKind::kIndirectCall},        // BLR
    {{0xfffff000, 0xd65f0000}, BranchKind::kReturn},              // RET
    {{0xffe0001f, 0xd4000001}, BranchKind::kKernelEntry},         // SVC
}};
constexpr Encoding kIsb{0xfffff0ff, 0xd50330df};
constexpr Encoding kDivision{0x7fe0f800, 0x1ac00800};
constexpr Encoding kMoveToSp{0xfffffc1f, 0x9100001f};
constexpr Encoding kMoveFromFramePointer{0xffffffff, 0x910003bf};
constexpr std::array<Encoding, 3> kMemoryAccesses = {{
    {0x0a000000, 0x08000000},  // loads and stores
    {0x9e000000, 0x84000000},  // those of SVE
    {0xfff80000, 0xd5080000},  // cache operations
}};

std::optional<Instruction> describe(Bytes bytes, uint64_t address) {
  if (bytes.size() < sizeof(uint32_t)) return std::nullopt;
  const auto word = load<uint32_t>(bytes.data());
  for (const BranchEncoding& branch : kBranches) {
    if (!branch.matches(word)) continue;
    Instruction instruction{.kind = branch.kind, .quarter_cycles = 1 + kBranchCost};
    if (branch.offset_width != 0) {
      const unsigned unused = 32 - branch.offset_width;
      const int64_t words = static_cast<int32_t>(word >> branch.offset_shift << unused) >> unused;
      instruction.target = address + 4 * words;
    }
    return instruction;
  }
  // ETM traces this barrier as it would a jump to the next instruction.
  if (kIsb.matches(word)) return Instruction{.kind = BranchKind::kJump, .target = address + 4};
  if (kDivision.matches(word)) return Instruction{.quarter_cycles = kDivisionCost};
  if (kMoveToSp.matches(word)) {
    return Instruction{.switches_stack = !kMoveFromFramePointer.matches(word)};
  }
  const bool memory = std::any_of(kMemoryAccesses.begin(), kMemoryAccesses.end(),
                                  [&](Encoding access) { return access.matches(word); });
  return Instruction{.can_fault = memory, .quarter_cycles = memory ? kMemoryCost : 1};
}

// Handlers return to a page of QEMU's that holds only `mov x8, #139; svc #0`.
KernelCode kernel_code(uint64_t address) {
  constexpr std::array<uint32_t, 4> kTrampoline = {0xd2801168, 0xd4000001, 0, 0};
  const uint64_t offset = address % 4096;
  const auto* page = reinterpret_cast<const void*>(address - offset);
  const bool found = offset <= 4 && std::memcmp(page, &kTrampoline, sizeof kTrampoline) == 0;
  return found ? KernelCode::kSignalReturn : KernelCode::kNo;
}

// The kernel's rt_sigframe, in words: a siginfo, and a ucontext whose first extension is for SIMD.
std::optional<SignalFrame> signal_frame(uint64_t stack) {
  enum Word { kFlags = 16, kLink = 17, kStack = 70, kAddress = 71, kExtension = 74 };
  constexpr uint64_t kSimdMagicAndSize = 0x210'46508001;
  const auto frame = read_value<std::array<uint64_t, kExtension + 1>>(stack);
  if (!frame || (*frame)[kLink] != 0 || (*frame)[kExtension] != kSimdMagicAndSize) {
    return std::nullopt;
  }
  return SignalFrame{(*frame)[kAddress], (*frame)[kStack],
                     reinterpret_cast<uint64_t*>(stack) + kFlags};
}

// They follow the 16 registers of AArch32.
constexpr Register kX0{"x0", 8};
constexpr Register kSp{"sp", 8 + 31};

}  // namespace

const Guest kAArch64Guest{.describe = describe,
                          .kernel_code = kernel_code,
                          .longest_instruction = sizeof(uint32_t),
                          .stack_pointer = kSp,
                          .first_argument = kX0,
                          .result = kX0,
                          .signal_frame = signal_frame,
                          .align_signal_frame = nullptr};

}  // namespace branchline::emulate::plugin
