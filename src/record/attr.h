#pragma once

#include <linux/perf_event.h>

#include <array>
#include <cstdint>

namespace branchline::record {

// An attr with the fields that are newer than the headers that we may be built with.
struct Attr : perf_event_attr {
  static constexpr uint32_t kSize = PERF_ATTR_SIZE_VER7 + 2 * sizeof(uint64_t);

  // config3 (Linux 6.3) and config4 (6.19). An older kernel takes them if they are 0.
  std::array<uint64_t, 2> later_configs{};

  // As the kernel reads it.
  std::array<uint8_t, kSize> bytes() const;
};

// Since Linux 6.13, in the word that follows aux_sample_size.
enum class AuxAction : uint32_t { kNone = 0, kStartPaused = 1, kPause = 2, kResume = 4 };
AuxAction aux_action(const perf_event_attr& attr);
void set_aux_action(perf_event_attr& attr, AuxAction action);

constexpr unsigned kMostPrecise = 3;  // of precise_ip
// Since Linux 6.8, in branch_sample_type.
constexpr uint64_t kBranchCounters = 1 << 19;

}  // namespace branchline::record
