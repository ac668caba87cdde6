#include "formats/spe/data_source.h"

#include <linux/perf_event.h>

#include <algorithm>
#include <array>

namespace branchline::formats::spe {
namespace {

using trace::Operation;

// Implementer and part, as in MIDR_EL1.
constexpr uint64_t kModelMask = 0xff00fff0;
constexpr std::array<uint64_t, 3> kFirstNeoverseCores = {0x4100d0c0, 0x4100d400, 0x4100d490};
constexpr std::array<uint64_t, 13> kLaterArmCodedCores = {
    0x4100d4f0, 0x4100d840,                                      // Neoverse V2, V3
    0x4100d4b0, 0x4100d4d0, 0x4100d810, 0x4100d890, 0x4100d870,  // Cortex-A78C to A725
    0x4100d440, 0x4100d4c0, 0x4100d4e0, 0x4100d820, 0x4100d850,  // Cortex-X1 to X925
    0x4e000100};                                                 // Nvidia Olympus
constexpr uint64_t kAmpereOneA = 0xc000ac40;

constexpr uint64_t kHit = PERF_MEM_S(LVL, HIT);
constexpr uint64_t kInL1 = kHit | PERF_MEM_S(LVL, L1) | PERF_MEM_S(LVLNUM, L1);
constexpr uint64_t kInL2 = kHit | PERF_MEM_S(LVL, L2) | PERF_MEM_S(LVLNUM, L2);
constexpr uint64_t kInL3 = kHit | PERF_MEM_S(LVL, L3) | PERF_MEM_S(LVLNUM, L3);
constexpr uint64_t kInMemory = kHit | PERF_MEM_S(LVL, LOC_RAM) | PERF_MEM_S(LVLNUM, RAM);
constexpr uint64_t kAtUnknownLevel = PERF_MEM_S(LVL, NA) | PERF_MEM_S(LVLNUM, NA);
constexpr uint64_t kRemote = PERF_MEM_S(REMOTE, REMOTE);
constexpr uint64_t kUnshared = PERF_MEM_S(SNOOP, NONE);
constexpr uint64_t kFromPeer = PERF_MEM_S(SNOOPX, PEER);

struct Origin {
  uint16_t arm_code;
  int ampere_code;
  uint64_t bits;
};

constexpr int kNoCode = -1;
constexpr std::array<Origin, 8> kOrigins = {{
    {0, 8, kInL1 | kUnshared},
    {8, 9, kInL2 | kUnshared},
    {9, 0, kInL2 | kFromPeer},                // another core
    {10, kNoCode, kInL3 | kFromPeer},         // this cluster
    {11, 3, kInL3 | PERF_MEM_S(SNOOP, HIT)},  // the system's cache
    {12, kNoCode, kInL3 | kFromPeer},         // another cluster
    {13, 5, kAtUnknownLevel | kRemote | kFromPeer},
    {14, 7, kInMemory | kUnshared},
}};

uint64_t stated_origin(uint16_t source, SourceCoding coding) {
  for (const Origin& origin : kOrigins) {
    const int code = coding == SourceCoding::kArm ? origin.arm_code : origin.ampere_code;
    if (source == code) return origin.bits;
  }
  return 0;
}

uint64_t origin_from_events(const Operation& operation) {
  const auto level = [&](Operation::Trait access, Operation::Trait miss,
                         uint64_t bits) -> uint64_t {
    if (operation.has(miss)) return bits | PERF_MEM_S(LVL, MISS);
    return operation.has(access) ? bits | kHit : 0;
  };
  uint64_t bits =
      level(Operation::kLastLevelAccess, Operation::kLastLevelMiss, PERF_MEM_S(LVL, L3));
  if (bits == 0) {
    bits = level(Operation::kFirstLevelAccess, Operation::kFirstLevelMiss, PERF_MEM_S(LVL, L1));
  }
  return bits | (operation.has(Operation::kRemoteAccess) ? kRemote : 0);
}

}  // namespace

SourceCoding source_coding_of(uint64_t midr, uint64_t header_version) {
  const uint64_t model = midr & kModelMask;
  const auto among = [&](const auto& cores) {
    return std::find(cores.begin(), cores.end(), model) != cores.end();
  };
  if (among(kFirstNeoverseCores)) return SourceCoding::kArm;
  if (header_version < 2) return SourceCoding::kUnknown;
  if (among(kLaterArmCodedCores)) return SourceCoding::kArm;
  return model == kAmpereOneA ? SourceCoding::kAmpereOne : SourceCoding::kUnknown;
}

uint64_t describe_access(const Operation& operation, bool is_store, uint16_t source,
                         SourceCoding coding) {
  uint64_t bits = is_store ? PERF_MEM_S(OP, STORE) : PERF_MEM_S(OP, LOAD);
  if (coding == SourceCoding::kUnknown) {
    bits |= origin_from_events(operation);
  } else {
    bits |= is_store ? kAtUnknownLevel | PERF_MEM_S(SNOOP, NA) : stated_origin(source, coding);
  }
  if (operation.has(Operation::kTlbMiss)) return bits | PERF_MEM_S(TLB, WK) | PERF_MEM_S(TLB, MISS);
  if (operation.has(Operation::kTlbAccess)) bits |= PERF_MEM_S(TLB, WK) | PERF_MEM_S(TLB, HIT);
  return bits;
}

}  // namespace branchline::formats::spe
