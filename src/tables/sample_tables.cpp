// Samples of every kind, and their totals for each thread.

#include <cstring>
#include <map>
#include <ranges>
#include <tuple>

#include "base/text.h"
#include "perf_compat/records/sample_fields.h"
#include "tables/row_consumer.h"

namespace branchline::tables {
namespace {

namespace samples = perf_compat::samples;

constexpr Column kSampleColumns[] = {
    {"time", Type::kOptionalInt64},
    {"cpu", Type::kInt32},
    {"process", Type::kInt32},
    {"thread", Type::kInt32},
    {"thread_name", Type::kName},
    {"event", Type::kName},
    {"period", Type::kUnsigned64},
    {"address", Type::kUnsigned64},
    {"function", Type::kName},
    {"dso", Type::kName},
    {"stack", Type::kName},
    {"data_address", Type::kUnsigned64},
    {"physical_address", Type::kUnsigned64},
    {"weight", Type::kUnsigned64},
    {"data_source", Type::kUnsigned64},
    {"memory_level", Type::kName},
    {"payload", Type::kUnsigned64},
};

uint64_t payload_of(const samples::Sample& sample) {
  samples::SynthesizedPayload payload{};
  if (sample.event->attr.type == samples::kSynthesizedType && sample.raw.size() >= sizeof payload) {
    std::memcpy(&payload, sample.raw.data(), sizeof payload);
  }
  return payload.value;
}

class SampleRows final : public RowConsumer<kSampleColumns> {
 public:
  using RowConsumer::RowConsumer;

  void sample(const samples::Sample& sample) override {
    const perfdata::Event& event = *sample.event;
    AddressNames::Site& site = names().at(sample.thread->memory, sample.ip, sample.mode);
    const perfdata::Recording* recording = crew().session.recording();
    const bool is_recorded = recording != nullptr && event.index < recording->events().size();
    rows().add(is_recorded ? known_time(sample.time) : trace_time(sample.time), sample.cpu,
               sample.pid, sample.tid, name_of(*sample.thread), event_of(event), sample.period,
               sample.ip, site.function(), site.dso(), stack_of(sample), sample.addr,
               sample.phys_addr, sample.weight, sample.data_src, level_of(sample),
               payload_of(sample));
  }

 private:
  using Texts = std::map<uint64_t, std::pair<std::string, Memo>>;

  static Name kept(Texts& texts, uint64_t key, const auto& make) {
    const auto [entry, is_new] = texts.try_emplace(key);
    if (is_new) entry->second.first = make();
    return {entry->second.first, entry->second.second};
  }

  Name event_of(const perfdata::Event& event) {
    return kept(events_, event.index, [&] { return printable(event.name); });
  }

  Name level_of(const samples::Sample& sample) {
    return kept(levels_, sample.data_src, [&] {
      return sample.data_src != 0 ? std::string(trim(perf_compat::memory_level(sample.data_src)))
                                  : "";
    });
  }

  // Folded, with the outermost function first.
  std::string_view stack_of(const samples::Sample& sample) {
    stack_.clear();
    if (sample.callchain.empty()) return stack_;
    if (!resolver_) resolver_.emplace(crew().session.images());
    resolver_->resolve_callchain(sample.thread->memory, sample.callchain, SIZE_MAX, frames_);
    for (const symbols::Location& frame : std::views::reverse(frames_)) {
      if (!stack_.empty()) stack_ += ';';
      stack_ += frame.symbol != nullptr ? frame.symbol->name : kUnknownName;
    }
    return stack_;
  }

  Texts events_;
  Texts levels_;
  std::optional<symbols::Resolver> resolver_;
  std::vector<symbols::Location> frames_;
  std::string stack_;
};

engine::Statistics read_samples(const Reading& reading) {
  return Crew(reading).run<SampleRows>({.takes_added_stacks = true});
}

constexpr Column kThreadColumns[] = {
    {"process", Type::kInt32},      {"thread", Type::kInt32},  {"thread_name", Type::kName},
    {"instructions", Type::kInt64}, {"samples", Type::kInt64},
};

struct ThreadTotal {
  uint64_t instructions = 0;
  uint64_t samples = 0;
};
using ThreadTotals = std::map<std::tuple<int32_t, int32_t, std::string_view>, ThreadTotal>;

class ThreadCounter final : public samples::Consumer {
 public:
  // `instructions` is the event that stands for every instruction, or null.
  ThreadCounter(const perfdata::Event* instructions, ThreadTotals& all)
      : instructions_(instructions), all_(all) {}

  void begin(unsigned /*worker*/) override {}
  void sample(const samples::Sample& sample) override { count(sample, 1); }
  void instructions(samples::Sample& sample, std::span<const uint16_t> starts) override {
    count(sample, starts.size());
  }

  void finish() override {
    for (const auto& [thread, total] : std::exchange(own_, {})) {
      all_[thread].instructions += total.instructions;
      all_[thread].samples += total.samples;
    }
  }

 private:
  void count(const samples::Sample& sample, uint64_t times) {
    ThreadTotal& total = own_[{sample.pid, sample.tid, sample.thread->comm}];
    (sample.event == instructions_ ? total.instructions : total.samples) += times * sample.repeats;
  }

  const perfdata::Event* instructions_;
  ThreadTotals& all_;
  ThreadTotals own_;
};

engine::Statistics read_threads(const Reading& reading) {
  samples::SampleSession& session = reading.session;
  samples::Itrace itrace{.is_default = true};
  itrace.add("i1i");
  session.set_itrace(itrace);
  const perfdata::Event* instructions =
      session.trace_events() != nullptr ? session.trace_events()->instructions() : nullptr;
  ThreadTotals totals;
  const engine::Statistics statistics = session.run(
      {.make_consumer = [&] { return std::make_unique<ThreadCounter>(instructions, totals); },
       .adds_up = true});

  Rows<kThreadColumns> rows;
  for (const auto& [thread, total] : totals) {
    const auto [pid, tid, name] = thread;
    rows.add(pid, tid, name, total.instructions, total.samples);
  }
  rows.pass_all(reading.outlet);
  return statistics;
}

}  // namespace

const Table kSamples{"samples", kSampleColumns, Table::Needs::kNothing, Table::Code::kByAddress,
                     read_samples};
const Table kThreads{"threads", kThreadColumns, Table::Needs::kNothing, Table::Code::kByAddress,
                     read_threads};

}  // namespace branchline::tables
