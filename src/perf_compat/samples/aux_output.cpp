#include "perf_compat/samples/aux_output.h"

#include <algorithm>
#include <bit>

#include "perf_compat/samples/atom_data_source.h"
#include "perfdata/cursor.h"
#include "perfdata/records.h"

namespace branchline::perf_compat::samples {

using enum trace::SampleField;

std::optional<uint64_t> TracedSample::find(trace::SampleField field) const {
  const auto found = std::ranges::find(fields_, static_cast<uint64_t>(field), &trace::Event::to);
  return found != fields_.end() ? std::optional(found->payload) : std::nullopt;
}

void TracedSample::fill(perfdata::Sample& sample, const input::TimeScale& scale,
                        std::string_view cpuid) {
  const perfdata::Event& event = *sample.event;
  const auto if_has = [&](uint64_t field, uint64_t value) { return event.has(field) ? value : 0; };
  branches_.clear();
  registers_.clear();
  perfdata::BranchEntry branch{};
  perfdata::Registers registers;
  sample.data_src = if_has(PERF_SAMPLE_DATA_SRC, kNoDataSource);
  for (const trace::Event& field : fields_) {
    const uint64_t value = field.payload;
    switch (static_cast<trace::SampleField>(field.to)) {
      case kAddress:
      case kCounters: break;
      case kTime: sample.time = scale.to_nanoseconds(value); break;
      case kDataAddress: sample.addr = if_has(PERF_SAMPLE_ADDR, value); break;
      case kDataSource:
        sample.data_src = if_has(PERF_SAMPLE_DATA_SRC, atom_data_source(cpuid, event.attr, value));
        break;
      case kLatency: sample.weight = if_has(PERF_SAMPLE_WEIGHT_TYPE, value); break;
      case kInstructionLatency:
        sample.instruction_latency = if_has(PERF_SAMPLE_WEIGHT_TYPE, value);
        break;
      case kTransaction: sample.transaction = if_has(PERF_SAMPLE_TRANSACTION, value); break;
      case kBranchFrom: branch.from = value; break;
      case kBranchTo: branch.to = value; break;
      case kBranchFlags: branches_.push_back({branch.from, branch.to, value}); break;
      case kRegisterAbi: registers.abi = value; break;
      default: {
        const uint64_t bit = uint64_t{1} << (field.to - static_cast<uint64_t>(kFirstRegister));
        if ((event.attr.sample_regs_intr & bit) == 0) break;
        registers.mask |= bit;
        registers_.push_back(value);
      }
    }
  }
  if (!branches_.empty()) sample.branches = branches_;
  if (!event.has(PERF_SAMPLE_BRANCH_STACK)) sample.branches = {};
  if (!event.has(PERF_SAMPLE_CALLCHAIN)) sample.callchain = {};
  registers.values = registers_.data();
  if (event.has(PERF_SAMPLE_REGS_INTR)) sample.interrupt_registers = registers;
}

AuxOutputEvents::AuxOutputEvents(const perfdata::Recording& recording)
    : cpuid_(recording.features().cpuid) {
  for (const perfdata::Event& event : recording.events()) {
    if (event.attr.aux_output && !event.ids.empty()) events_.push_back(&event);
  }
  if (events_.size() < 2) return;
  by_cpu_ = std::ranges::all_of(events_, [](const auto* one) { return one->has(PERF_SAMPLE_CPU); });
  perfdata::OrderedCursor cursor(recording);
  while (const perfdata::Record* record = cursor.next()) {
    if (record->type != perfdata::RecordType::kAuxOutputHwId) continue;
    const perfdata::Sample sample = recording.sample(*record);
    if (std::ranges::find(events_, sample.event) == events_.end()) continue;
    auto& history = assignments_[counter_at(sample, perfdata::read_aux_output_hw_id(*record))];
    if (history.empty() || history.back().event != sample.event) {
      history.push_back({sample.time, sample.event});
    }
  }
}

AuxOutputEvents::Counter AuxOutputEvents::counter_at(const perfdata::Sample& where,
                                                     uint64_t number) const {
  return {by_cpu_ ? where.cpu : where.tid, number};
}

std::vector<const perfdata::Event*> AuxOutputEvents::on_counters(
    uint64_t counters, const perfdata::Sample& where) const {
  std::vector<const perfdata::Event*> found;
  for (; counters != 0; counters &= counters - 1) {
    const auto entry = assignments_.find(counter_at(where, std::countr_zero(counters)));
    if (entry == assignments_.end()) continue;
    const std::vector<Assignment>& history = entry->second;
    const auto later =
        std::partition_point(history.begin() + 1, history.end(),
                             [&](const auto& one) { return one.time <= where.time; });
    found.push_back(later[-1].event);
  }
  if (found.empty() && !empty()) found.push_back(events_.front());
  return found;
}

}  // namespace branchline::perf_compat::samples
