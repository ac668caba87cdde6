#include "perf_compat/samples/atom_data_source.h"

namespace branchline::perf_compat::samples {
namespace {

constexpr uint64_t kHit = PERF_MEM_S(LVL, HIT);
constexpr uint64_t kRemote = PERF_MEM_S(REMOTE, REMOTE);
constexpr uint64_t kUnsnooped = PERF_MEM_S(SNOOP, NONE);
constexpr uint64_t kSnoopMiss = PERF_MEM_S(SNOOP, MISS);
constexpr uint64_t kClean = PERF_MEM_S(SNOOP, HIT);
constexpr uint64_t kModified = PERF_MEM_S(SNOOP, HITM);
constexpr uint64_t kForwarded = PERF_MEM_S(SNOOPX, FWD);
constexpr uint64_t kThirdLevel = PERF_MEM_S(LVLNUM, L3);
constexpr uint64_t kRam = PERF_MEM_S(LVLNUM, RAM);

// Where the data was, by the code's low four bits.
uint64_t place_of(unsigned source, bool is_crestmont) {
  const auto either = [&](uint64_t gracemont, uint64_t crestmont) {
    return kHit | (is_crestmont ? crestmont : gracemont);
  };
  constexpr uint64_t kShared = PERF_MEM_S(LVL, L3) | kThirdLevel;
  constexpr uint64_t kLocalRam = PERF_MEM_S(LVL, LOC_RAM) | kRam;
  constexpr uint64_t kOtherSocket = PERF_MEM_S(LVL, REM_RAM1) | kRemote;
  switch (source) {
    case 0: return PERF_MEM_S(LVL, MISS) | kThirdLevel | PERF_MEM_S(SNOOP, NA);
    case 1: return kHit | PERF_MEM_S(LVL, L1) | PERF_MEM_S(LVLNUM, L1) | kUnsnooped;
    case 2: return kHit | PERF_MEM_S(LVL, LFB) | PERF_MEM_S(LVLNUM, LFB) | kUnsnooped;
    case 3: return kHit | PERF_MEM_S(LVL, L2) | PERF_MEM_S(LVLNUM, L2) | kUnsnooped;
    case 4: return kHit | kShared | kUnsnooped;
    case 5: return kShared | either(kClean, kSnoopMiss);
    case 6: return kShared | either(kModified, kClean);
    case 7: return kShared | either(kModified, kForwarded);
    case 8: return kShared | either(kForwarded, kModified);
    case 9: return kHit | PERF_MEM_S(LVL, REM_CCE1) | kRemote | kThirdLevel | kModified;
    case 10: return kLocalRam | either(kClean, kUnsnooped);
    case 11: return either(kOtherSocket | kThirdLevel | kClean, kRam | kRemote | kUnsnooped);
    case 12: return either(kLocalRam | kUnsnooped | kSnoopMiss, kRam | kRemote | kForwarded);
    case 13: return kRam | either(kOtherSocket | kUnsnooped | kSnoopMiss, kRemote | kModified);
    case 14: return kHit | PERF_MEM_S(LVL, IO) | PERF_MEM_S(LVLNUM, NA) | kUnsnooped;
    default: return kHit | PERF_MEM_S(LVL, UNC) | PERF_MEM_S(LVLNUM, NA) | kUnsnooped;
  }
}

}  // namespace

uint64_t atom_data_source(std::string_view cpuid, const perf_event_attr& attr, uint64_t code) {
  constexpr uint16_t kLoadLatency = 0x05d0;
  constexpr uint16_t kStoreLatency = 0x06d0;
  const bool is_gracemont = cpuid.starts_with("GenuineIntel,6,190,");
  const bool is_crestmont =
      cpuid.starts_with("GenuineIntel,6,175,") || cpuid.starts_with("GenuineIntel,6,182,");
  const auto event = static_cast<uint16_t>(attr.config);
  if (!(is_gracemont || is_crestmont) || attr.type != PERF_TYPE_RAW ||
      (event != kLoadLatency && event != kStoreLatency)) {
    return kNoDataSource;
  }
  const uint64_t flags = code >> (is_crestmont ? 5 : 4);
  const bool is_locked = (flags & 1) != 0;
  const bool missed_tlb = (flags & 2) != 0;
  const bool was_blocked = (flags & 4) != 0;
  // perf calls the stores loads too.
  return (event == kStoreLatency ? PERF_MEM_S(OP, STORE) : PERF_MEM_S(OP, LOAD)) |
         place_of(code & 0xf, is_crestmont) | (is_locked ? PERF_MEM_S(LOCK, LOCKED) : 0) |
         PERF_MEM_S(TLB, L2) |
         (missed_tlb ? PERF_MEM_S(TLB, MISS) : PERF_MEM_S(TLB, HIT) | PERF_MEM_S(TLB, L1)) |
         (was_blocked ? PERF_MEM_S(BLK, DATA) : PERF_MEM_S(BLK, NA));
}

}  // namespace branchline::perf_compat::samples
