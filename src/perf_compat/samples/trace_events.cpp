#include "perf_compat/samples/trace_events.h"

namespace branchline::perf_compat::samples {
namespace {

constexpr uint64_t kIdOffset = 1'000'000'000;

perf_event_attr common_attr(const input::TraceSource& source) {
  constexpr uint64_t kInherited = PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_IDENTIFIER;
  const perf_event_attr& traced = source.event.attr;
  perf_event_attr attr{};
  attr.type = PERF_TYPE_HARDWARE;
  attr.size = sizeof attr;
  attr.sample_type = (traced.sample_type & (kInherited | (source.per_cpu ? PERF_SAMPLE_CPU : 0))) |
                     PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_PERIOD |
                     (source.timeless ? 0 : PERF_SAMPLE_TIME);
  attr.sample_period = 1;
  attr.exclude_user = traced.exclude_user;
  attr.exclude_kernel = traced.exclude_kernel;
  attr.exclude_hv = traced.exclude_hv;
  attr.exclude_host = traced.exclude_host;
  attr.exclude_guest = traced.exclude_guest;
  attr.sample_id_all = traced.sample_id_all;
  attr.read_format = traced.read_format;
  return attr;
}

}  // namespace

TraceEvents::TraceEvents(const input::TraceSource& source, const Itrace& itrace,
                         const perfdata::Recording* recording)
    : first_id_(kIdOffset + (source.event.ids.empty() ? 0 : source.event.ids.front())),
      first_index_(recording != nullptr ? recording->events().size() : 0) {
  using Kind = trace::Event::Kind;
  using Content = input::TraceSource::Content;
  perf_event_attr attr = common_attr(source);
  if (source.content == Content::kOperations) {
    attr.sample_type |= source.event.attr.sample_type & PERF_SAMPLE_PHYS_ADDR;
    add_operation_events(attr, itrace);
    return;
  }
  if (itrace.aux_output && recording != nullptr) aux_output_ = AuxOutputEvents(*recording);
  if (itrace.branches) {
    perf_event_attr own = attr;
    own.config = PERF_COUNT_HW_BRANCH_INSTRUCTIONS;
    own.sample_type |= PERF_SAMPLE_ADDR;
    branches_ = add(own, perfdata::event_name(own));
  }
  if (source.content == Content::kBranches) return;

  attr.config = PERF_COUNT_HW_INSTRUCTIONS;
  if (itrace.callchain_size != 0) attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
  if (itrace.branch_stack_size != 0) {
    attr.sample_type |= PERF_SAMPLE_BRANCH_STACK;
    attr.branch_sample_type = PERF_SAMPLE_BRANCH_HW_INDEX;
  }
  if (itrace.instructions) {
    perf_event_attr own = attr;
    const bool in_nanoseconds = itrace.unit == Itrace::Unit::kNanoseconds;
    own.sample_period =
        in_nanoseconds ? source.scale.duration_in_ticks(itrace.period) : itrace.period;
    instructions_ = add(own, perfdata::event_name(own));
  }

  attr.sample_type &= ~uint64_t{PERF_SAMPLE_PERIOD};
  if (itrace.transactions)
    by_kind_[static_cast<size_t>(Kind::kTransaction)] = add(attr, "transactions");

  attr.type = kSynthesizedType;
  attr.sample_type |= PERF_SAMPLE_RAW;
  const auto add_synthesized = [&](Kind kind, Synthesized config, const char* name) {
    attr.config = static_cast<uint64_t>(config);
    by_kind_[static_cast<size_t>(kind)] = add(attr, name);
  };
  if (itrace.ptwrites) add_synthesized(Kind::kWrite, Synthesized::kPtwrite, "ptwrite");
  if (!itrace.power) return;
  add_synthesized(Kind::kFrequency, Synthesized::kCbr, "cbr");
  add_synthesized(Kind::kSyncPoint, Synthesized::kPsb, "psb");
  if (!source.has_power_events) return;
  add_synthesized(Kind::kWaitHint, Synthesized::kMwait, "mwait");
  add_synthesized(Kind::kPowerEntry, Synthesized::kPowerEntry, "pwre");
  add_synthesized(Kind::kStopped, Synthesized::kStopped, "exstop");
  add_synthesized(Kind::kPowerExit, Synthesized::kPowerExit, "pwrx");
}

const perfdata::Event* TraceEvents::add(const perf_event_attr& attr, const std::string& name) {
  return &all_.emplace_back(
      perfdata::Event{attr, {first_id_ + all_.size()}, name, first_index_ + all_.size()});
}

void TraceEvents::add_operation_events(perf_event_attr attr, const Itrace& itrace) {
  using trace::Operation;
  static constexpr std::array<const char*, Operation::kTraitCount> kNames = {
      "l1d-miss",   "l1d-access",  "llc-miss",      "llc-access", "tlb-miss",
      "tlb-access", "branch-miss", "remote-access", "memory"};
  attr.sample_type |= PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_WEIGHT;
  attr.sample_period = 0;
  const unsigned traits = itrace.traits | (itrace.branches ? 1 << Operation::kMispredicted : 0);
  for (size_t trait = 0; trait < kNames.size(); ++trait) {
    if ((traits >> trait & 1) != 0) by_trait_[trait] = add(attr, kNames[trait]);
  }
  attr.config = PERF_COUNT_HW_INSTRUCTIONS;
  attr.sample_period = itrace.period;
  if (itrace.instructions) instructions_ = add(attr, "instructions");
}

}  // namespace branchline::perf_compat::samples
