#pragma once

// The events that trace is presented as, with the attributes that perf gives them.

#include <array>
#include <cstdint>
#include <deque>

#include "input/trace_source.h"
#include "perf_compat/samples/aux_output.h"
#include "perf_compat/samples/itrace.h"
#include "perfdata/event.h"
#include "trace/batch.h"

namespace branchline::perf_compat::samples {

// The type of events that only trace can give. Their details are in the samples' raw data.
constexpr uint32_t kSynthesizedType = 0x80000000;

// The `config` of those events.
enum class Synthesized : uint8_t {
  kPtwrite,
  kMwait,
  kPowerEntry,
  kStopped,
  kPowerExit,
  kCbr,
  kPsb
};

// The raw data of all of them, which is cut short for kStopped.
struct [[gnu::packed]] SynthesizedPayload {
  uint32_t flags;  // 1 if the address is exact. For kCbr: the ratio, and the nominal one << 16
  uint64_t value;  // for kCbr, in kHz
};

class TraceEvents {
 public:
  // `recording` is null for a bare stream.
  TraceEvents(const input::TraceSource& source, const Itrace& itrace,
              const perfdata::Recording* recording);
  TraceEvents(const TraceEvents&) = delete;

  const std::deque<perfdata::Event>& all() const { return all_; }

  // Each is null if it was not asked for.
  const perfdata::Event* branches() const { return branches_; }
  const perfdata::Event* instructions() const { return instructions_; }
  const perfdata::Event* of(trace::Event::Kind kind) const {
    return by_kind_[static_cast<size_t>(kind)];
  }
  const perfdata::Event* of(trace::Operation::Trait trait) const { return by_trait_[trait]; }
  // These are among the recorded events, not among all().
  const AuxOutputEvents& aux_output() const { return aux_output_; }

 private:
  const perfdata::Event* add(const perf_event_attr& attr, const std::string& name);
  void add_operation_events(perf_event_attr attr, const Itrace& itrace);

  uint64_t first_id_;
  size_t first_index_;
  AuxOutputEvents aux_output_;
  std::array<const perfdata::Event*, trace::Operation::kTraitCount> by_trait_{};
  std::deque<perfdata::Event> all_;
  const perfdata::Event* branches_ = nullptr;
  const perfdata::Event* instructions_ = nullptr;
  std::array<const perfdata::Event*, static_cast<size_t>(trace::Event::Kind::kError)> by_kind_{};
};

}  // namespace branchline::perf_compat::samples
