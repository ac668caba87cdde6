#include "isa/arm.h"

#include <span>

// Encodings are from the Arm Architecture Reference Manual for A-profile.
namespace branchline::isa {
namespace {

using namespace branch;
using enum InstructionSet;

struct Encoding {
  uint32_t mask;
  uint32_t value;
  Exit exit;
  BranchFlags flags = 0;
  // Gives the target of a direct branch, from the instruction's own address.
  int64_t (*offset)(uint32_t word) = nullptr;
  bool waits = false;  // a waypoint for some trace units only
};

constexpr uint32_t bits(uint32_t word, int high, int low) {
  return word >> low & ((1U << (high - low + 1)) - 1);
}

constexpr int64_t signed_bits(uint32_t word, int high, int low) {
  return static_cast<int32_t>(word << (31 - high)) >> (31 - high + low);
}

template <int kHigh, int kLow, int kScale, int kAhead = 0>
int64_t field(uint32_t word) {
  return kAhead + kScale * signed_bits(word, kHigh, kLow);
}

constexpr BranchFlags kIf = kBranch | kConditional;
constexpr BranchFlags kLinks = kBranch | kCall;
constexpr BranchFlags kReturns = kBranch | kReturn;
constexpr BranchFlags kLeavesHandler = kBranch | kReturn | kInterrupt;
constexpr Exit kWaypoint = Exit::kConditional;

// In each table the first match counts.
constexpr Encoding kA64Encodings[] = {
    {0xff000000, 0x54000000, Exit::kConditional, kIf, field<23, 5, 4>},  // B.cond, BC.cond
    {0x7e000000, 0x34000000, Exit::kConditional, kIf, field<23, 5, 4>},  // CBZ, CBNZ
    {0x7e000000, 0x36000000, Exit::kConditional, kIf, field<18, 5, 4>},  // TBZ, TBNZ
    {0x7e004000, 0x74000000, Exit::kConditional, kIf, field<13, 5, 4>},  // CB<cc>, CBB<cc>
    {0xff00c000, 0x7400c000, Exit::kConditional, kIf, field<13, 5, 4>},  // CBH<cc>
    {0xfc000000, 0x14000000, Exit::kJump, kBranch, field<25, 0, 4>},     // B
    {0xfc000000, 0x94000000, Exit::kCall, kLinks, field<25, 0, 4>},      // BL
    {0xfefff000, 0xd61f0000, Exit::kIndirectJump, kBranch},              // BR, BRAA
    {0xfefff000, 0xd63f0000, Exit::kIndirectCall, kLinks},               // BLR, BLRAA
    {0xfffff000, 0xd65f0000, Exit::kReturn, kReturns},                   // RET, RETAA
    {0xffc0001f, 0x5500001f, Exit::kReturn, kReturns},                   // RETAASPPC
    {0xfffff000, 0xd69f0000, Exit::kFar, kLeavesHandler},                // ERET, ERETAA
    {0xfffffbff, 0xd6ff03e0, Exit::kFar, kLeavesHandler},                // TEXIT
    {0xfffff0ff, 0xd50330df, kWaypoint},                                 // ISB
    {0xffffffe0, 0xd5233060, kWaypoint},                                 // TSTART
    {0xffffffdf, 0xd503205f, kWaypoint, 0, nullptr, true},               // WFE, WFI
    {0xffffffc0, 0xd5031000, kWaypoint, 0, nullptr, true},               // WFET, WFIT
};

int64_t a32_exchange(uint32_t word) { return field<23, 0, 4, 8>(word) + 2 * bits(word, 24, 24); }

constexpr Encoding kA32Encodings[] = {
    {0xfe000000, 0xfa000000, Exit::kExchange, kLinks, a32_exchange},     // BLX label
    {0xfe500000, 0xf8100000, Exit::kFar, kLeavesHandler},                // RFE
    {0xfff000f0, 0xf5700060, kWaypoint},                                 // ISB
    {0xf0000000, 0xf0000000, Exit::kRunOn},                              // others without condition
    {0x0f000000, 0x0a000000, Exit::kJump, kBranch, field<23, 0, 4, 8>},  // B
    {0x0f000000, 0x0b000000, Exit::kCall, kLinks, field<23, 0, 4, 8>},   // BL
    {0x0ff000ff, 0x0120001e, Exit::kReturn, kReturns},                   // BX LR
    {0x0ff000f0, 0x01200030, Exit::kIndirectCall, kLinks},               // BLX register
    {0x0ff000f0, 0x01200010, Exit::kIndirectJump, kBranch},              // BX
    {0x0ff000f0, 0x01200020, Exit::kIndirectJump, kBranch},              // BXJ
    {0x0fffffff, 0x0160006e, Exit::kFar, kLeavesHandler},                // ERET
    {0x0e508000, 0x08508000, Exit::kFar, kLeavesHandler},                // LDM {PC}^
    {0x0e108000, 0x08108000, Exit::kReturn, kReturns},                   // LDM {PC}
    {0x0e5ff000, 0x041df000, Exit::kReturn, kReturns},                   // LDR PC, [SP]
    {0x0e50f000, 0x0410f000, Exit::kIndirectJump, kBranch},              // LDR PC, immediate
    {0x0e50f010, 0x0610f000, Exit::kIndirectJump, kBranch},              // LDR PC, register
    {0x0fff0fff, 0x0e070f95, kWaypoint},                                 // CP15ISB
    {0x0ffffffe, 0x0320f002, kWaypoint, 0, nullptr, true},               // WFE, WFI
    {0x0d800000, 0x01000000, Exit::kRunOn},                              // compares, MSR, hints
    {0x0e000090, 0x00000090, Exit::kRunOn},                              // multiplies, LDRH
    {0x0fffffff, 0x01a0f00e, Exit::kReturn, kReturns},                   // MOV PC, LR
    {0x0c10f000, 0x0010f000, Exit::kFar, kLeavesHandler},                // SUBS PC, LR
    {0x0c00f000, 0x0000f000, Exit::kIndirectJump, kBranch},              // arithmetic into PC
};

// A T32 word has its first halfword on top.
int64_t t32_compare(uint32_t word) {
  return 4 + (bits(word, 25, 25) << 6 | bits(word, 23, 19) << 1);
}

int64_t t32_conditional(uint32_t word) {
  const uint32_t packed = bits(word, 26, 26) << 19 | bits(word, 11, 11) << 18 |
                          bits(word, 13, 13) << 17 | bits(word, 21, 16) << 11 | bits(word, 10, 0);
  return field<19, 0, 2, 4>(packed);
}

int64_t t32_long(uint32_t word) {
  const uint32_t sign = bits(word, 26, 26);
  const uint32_t packed = sign << 23 | (bits(word, 13, 13) ^ sign ^ 1) << 22 |
                          (bits(word, 11, 11) ^ sign ^ 1) << 21 | bits(word, 25, 16) << 11 |
                          bits(word, 10, 0);
  return field<23, 0, 2, 4>(packed);
}

constexpr Encoding kT32Encodings[] = {
    {0xfe000000, 0xde000000, Exit::kRunOn},                                  // UDF, SVC
    {0xf0000000, 0xd0000000, Exit::kConditional, kIf, field<23, 16, 2, 4>},  // B<c>
    {0xf8000000, 0xe0000000, Exit::kJump, kBranch, field<26, 16, 2, 4>},     // B
    {0xf5000000, 0xb1000000, Exit::kConditional, kIf, t32_compare},          // CBZ, CBNZ
    {0xfff80000, 0x47700000, Exit::kReturn, kReturns},                       // BX LR
    {0xff800000, 0x47000000, Exit::kIndirectJump, kBranch},                  // BX
    {0xff800000, 0x47800000, Exit::kIndirectCall, kLinks},                   // BLX register
    {0xff000000, 0xbd000000, Exit::kReturn, kReturns},                       // POP {PC}
    {0xffff0000, 0x46f70000, Exit::kReturn, kReturns},                       // MOV PC, LR
    {0xfd870000, 0x44870000, Exit::kIndirectJump, kBranch},                  // ADD PC, MOV PC
    {0xffef0000, 0xbf200000, kWaypoint, 0, nullptr, true},                   // WFE, WFI
    {0xfffffffe, 0xf3af8002, kWaypoint, 0, nullptr, true},                   // WFE.W, WFI.W
    {0xfffffff0, 0xf3bf8f60, kWaypoint},                                     // ISB
    {0xffff0fff, 0xee070f95, kWaypoint},                                     // CP15ISB
    {0xfff0d000, 0xf3c08000, Exit::kIndirectJump, kBranch},                  // BXJ
    {0xfff0d000, 0xf3d08000, Exit::kFar, kLeavesHandler},                    // SUBS PC, LR
    {0xfb80d000, 0xf3808000, Exit::kRunOn},                                  // MSR, hints
    {0xf800d000, 0xf0008000, Exit::kConditional, kIf, t32_conditional},      // B<c>.W
    {0xf800d000, 0xf0009000, Exit::kJump, kBranch, t32_long},                // B.W
    {0xf800d000, 0xf000d000, Exit::kCall, kLinks, t32_long},                 // BL
    {0xf800d001, 0xf000c000, Exit::kExchange, kLinks, t32_long},             // BLX label
    {0xfff0ffe0, 0xe8d0f000, Exit::kIndirectJump, kBranch},                  // TBB, TBH
    {0xffd00000, 0xe8100000, Exit::kFar, kLeavesHandler},                    // RFEDB
    {0xffd00000, 0xe9900000, Exit::kFar, kLeavesHandler},                    // RFEIA
    {0xfe508000, 0xe8108000, Exit::kReturn, kReturns},                       // LDM {PC}
    {0xffffff00, 0xf85dfb00, Exit::kReturn, kReturns},                       // LDR PC, [SP], #n
    {0xff70f000, 0xf850f000, Exit::kIndirectJump, kBranch},                  // LDR PC
};

bool is_a64(InstructionSet set) { return set == kA64 || set == kA64WithWaits; }

struct Word {
  uint32_t value;
  uint8_t length;
};

std::optional<Word> read_word(Bytes bytes, InstructionSet set) {
  constexpr uint32_t kFirstWide = 0xe800;
  if (is_thumb(set) && bytes.size() >= 2) {
    const uint32_t first = load<uint16_t>(bytes.data());
    if (first < kFirstWide) return Word{first << 16, 2};
  }
  if (bytes.size() < 4) return std::nullopt;
  const auto word = load<uint32_t>(bytes.data());
  return Word{is_thumb(set) ? word << 16 | word >> 16 : word, 4};
}

std::span<const Encoding> candidates(uint32_t word, InstructionSet set) {
  constexpr uint32_t kBranchOrSystemGroup = 0b101;
  if (is_thumb(set)) return kT32Encodings;
  if (!is_a64(set)) return kA32Encodings;
  return std::span(kA64Encodings)
      .first(bits(word, 28, 26) == kBranchOrSystemGroup ? std::size(kA64Encodings) : 0);
}

}  // namespace

std::optional<Instruction> decode_arm(Bytes bytes, InstructionSet set) {
  constexpr uint32_t kAlways = 0xe;
  const std::optional<Word> word = read_word(bytes, set);
  if (!word) return std::nullopt;
  for (const Encoding& encoding : candidates(word->value, set)) {
    if ((word->value & encoding.mask) != encoding.value) continue;
    if (encoding.waits && set < kA64WithWaits) break;
    Instruction found{word->length, encoding.exit, encoding.flags};
    if (encoding.offset != nullptr)
      found.displacement = encoding.offset(word->value) - word->length;
    if (found.exit == Exit::kJump && !is_a64(set) && !is_thumb(set) &&
        word->value >> 28 < kAlways) {
      found.exit = Exit::kConditional;
      found.flags = kIf;
    }
    return found;
  }
  return Instruction{word->length};
}

uint64_t exchange_target(Bytes instruction, uint64_t address, InstructionSet set) {
  const Instruction branch = decode_arm(instruction, set).value_or(Instruction());
  const uint64_t target = (address & ~uint64_t{3}) + branch.length + branch.displacement;
  return is_thumb(set) ? target : target | 1;
}

bool is_supervisor_call(Bytes instruction, InstructionSet set) {
  const uint32_t word = read_word(instruction, set).value_or(Word()).value;
  if (is_a64(set)) return (word & 0xffe0001f) == 0xd4000001;
  return is_thumb(set) ? word >> 24 == 0xdf : bits(word, 27, 24) == 0xf && word >> 28 != 0xf;
}

}  // namespace branchline::isa
