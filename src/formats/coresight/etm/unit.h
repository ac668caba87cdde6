#pragma once

#include <cstdint>

namespace branchline::formats::coresight::etm {

// One CPU's trace unit, as its registers describe it.
struct Unit {
  enum class Kind : uint8_t { kEtm3, kPtm, kEtm4, kEte };

  Kind kind = Kind::kEtm4;
  uint8_t trace_id = 0;
  bool names_threads = false;  // its context IDs are Linux's thread IDs
  uint32_t config = 0;         // TRCCONFIGR, or ETMCR
  uint32_t idr0 = 0;           // or ETMIDR
  uint32_t idr1 = 0;           // or ETMCCER
  uint32_t idr2 = 0;
  uint32_t idr8 = 0;
  uint32_t architecture = 0;  // TRCDEVARCH

  bool is_legacy() const { return kind == Kind::kEtm3 || kind == Kind::kPtm; }
  bool has_timestamps() const { return (config >> (is_legacy() ? 28 : 11) & 1) != 0; }

  // The rest are for ETMv4 and ETE.
  unsigned minor_version() const { return idr1 >> 4 & 0xf; }
  // Loads, stores and conditional instructions, which only R and M profile cores can trace.
  bool traces_more_than_branches() const {
    if (is_legacy()) return false;
    return ((config & 0x6) != 0 && (idr0 & 0x6) != 0) ||
           ((config & 0x700) != 0 && (idr0 & 0x40) != 0);
  }
  bool has_return_stack() const { return !is_legacy() && (config >> 12 & 1) != 0; }
  // A kernel at EL2 keeps the thread's ID where the trace has the virtual machine's.
  bool thread_is_vmid() const { return (config & (1 << 7 | 1 << 15)) != 0; }
  bool cycle_counts_commit() const { return (idr0 >> 29 & 1) == 0; }
  bool transactions_speculate() const { return (idr0 >> 30 & 1) == 0; }
  unsigned context_id_size() const { return (idr2 >> 5 & 0x1f) == 4 ? 4 : 0; }
  unsigned vmid_size() const { return (idr2 >> 10 & 0x1f) <= 4 ? idr2 >> 10 & 0x1f : 0; }
  bool traces_waits() const {
    return idr2 >> 31 != 0 && (kind == Kind::kEte || minor_version() >= 3);
  }
  uint32_t speculation_depth() const { return idr8; }
};

}  // namespace branchline::formats::coresight::etm
