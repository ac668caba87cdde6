#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>

#include "perf_compat/samples/trace_events.h"
#include "perfdata/sample.h"

namespace branchline::perf_compat {

// The fields in the raw data of an event that only trace can give. Each kind has some of them.
struct SynthesizedFields {
  samples::Synthesized kind;
  uint32_t flags;
  uint64_t value;

  // Empty for any other sample.
  static std::optional<SynthesizedFields> of(const perfdata::Sample& sample) {
    const perf_event_attr& attr = sample.event->attr;
    if (attr.type != samples::kSynthesizedType || sample.raw.empty() ||
        attr.config > static_cast<uint64_t>(samples::Synthesized::kPsb)) {
      return std::nullopt;
    }
    samples::SynthesizedPayload payload{};
    std::memcpy(&payload, sample.raw.data(), std::min(sample.raw.size(), sizeof payload));
    return {{static_cast<samples::Synthesized>(attr.config), payload.flags, payload.value}};
  }

  // kPtwrite and kStopped
  uint32_t exact_ip() const { return flags & 1; }
  // kMwait
  uint32_t hints() const { return value & 0xff; }
  uint32_t extensions() const { return value >> 32 & 3; }
  // kPowerEntry
  uint32_t by_hardware() const { return value >> 7 & 1; }
  uint32_t sub_cstate() const { return value >> 8 & 0xf; }
  uint32_t cstate() const { return value >> 12 & 0xf; }
  // kPowerExit
  uint32_t deepest_cstate() const { return value & 0xf; }
  uint32_t last_cstate() const { return value >> 4 & 0xf; }
  uint32_t wake_reason() const { return value >> 8 & 0xf; }
  // kCbr
  uint32_t ratio() const { return flags & 0xff; }
  uint32_t megahertz() const { return (static_cast<uint32_t>(value) + 500) / 1000; }
  std::optional<uint32_t> percent_of_nominal() const {
    const uint32_t nominal = flags >> 16 & 0xff;
    if (nominal == 0) return std::nullopt;
    return (1000 * ratio() / nominal + 5) / 10;
  }
};

}  // namespace branchline::perf_compat
