// Branches, ranges and gaps: the flow, in order.

#include <algorithm>
#include <array>
#include <cwchar>

#include "base/text.h"
#include "perf_compat/script/trace_text.h"
#include "tables/row_consumer.h"

namespace branchline::tables {
namespace {

using perf_compat::samples::Sample;

// In steps. A window gives about as many rows, and may be a little larger than was asked.
constexpr size_t kFlowWindow = Batch::kMostRows - 256;

constexpr Column kBranchColumns[] = {
    {"time", Type::kOptionalInt64},      {"cpu", Type::kInt32},
    {"process", Type::kInt32},           {"thread", Type::kInt32},
    {"thread_name", Type::kName},        {"kind", Type::kName},
    {"from_address", Type::kUnsigned64}, {"from_function", Type::kName},
    {"from_dso", Type::kName},           {"to_address", Type::kUnsigned64},
    {"to_function", Type::kName, 3},     {"to_dso", Type::kName, 3},
};

// As in `script -F flags`, without the padding.
std::string branch_kind(isa::BranchFlags flags) {
  std::string padded;
  perf_compat::script::append_flags(padded, flags);
  std::string kind;
  for (const std::string_view word : split(padded, ' ')) {
    kind.append(kind.empty() ? "" : " ").append(word);
  }
  return kind;
}

class BranchRows final : public RowConsumer<kBranchColumns> {
 public:
  using RowConsumer::RowConsumer;
  using Branch = perf_compat::samples::Branch;

  void sample(const Sample& sample) override {
    if (sample.event != crew().session.trace_events()->branches()) return;
    const Branch branch{sample.ip, sample.addr, sample.time, 0, sample.flags, sample.mode};
    add(sample, {&branch, 1});
  }
  bool takes_branches(const perfdata::Event& /*event*/) const override { return true; }
  void branches(Sample& sample, std::span<const Branch> branches) override {
    add(sample, branches);
  }

 private:
  struct Kind {
    uint32_t flags = ~uint32_t{0};
    std::string text;
    Memo memo;
  };

  Name kind_of(isa::BranchFlags flags) {
    Kind& kind = kinds_[flags % kinds_.size()];
    if (kind.flags != flags) [[unlikely]]
      kind = {flags, branch_kind(flags)};
    return {kind.text, kind.memo};
  }

  // The places of kBranchColumns.
  enum Place : uint8_t {
    kTime,
    kCpu,
    kProcess,
    kThread,
    kThreadName,
    kKind,
    kFromAddress,
    kFromFunction,
    kFromDso,
    kToAddress,
    kToFunction,
    kToDso,
  };

  void add(const Sample& shared, std::span<const Branch> branches) {
    while (!branches.empty()) {
      Batch& batch = rows().batch();
      const auto part = branches.first(std::min(branches.size(), batch.room()));
      put_numbers(batch, shared, part);
      put_names(batch, shared.thread->memory, part);
      rows().add_filled(part.size());
      branches = branches.subspan(part.size());
    }
  }

  void put_numbers(Batch& batch, const Sample& shared, std::span<const Branch> branches) {
    const size_t first = batch.size();
    int64_t* const times = batch.values<int64_t>(kTime) + first;
    uint64_t* const sources = batch.values<uint64_t>(kFromAddress) + first;
    uint64_t* const targets = batch.values<uint64_t>(kToAddress) + first;
    int32_t* const kinds = batch.values<int32_t>(kKind) + first;
    AddressNames& code = names();
    const history::Memory memory = shared.thread->memory;
    for (size_t row = 0; row < branches.size(); ++row) {
      const Branch& branch = branches[row];
      code.prefetch(memory, branch.to);
      times[row] = static_cast<int64_t>(trace_time(branch.time).value_or(kNull));
      sources[row] = branch.from;
      targets[row] = branch.to;
      kinds[row] = kind_of(branch.flags).index_in(batch, kKind);
    }
    const auto fill = [&](Place column, int32_t value) {
      // GCC would not use vectors for a plain loop.
      static_assert(sizeof(wchar_t) == sizeof value);
      std::wmemset(batch.values<wchar_t>(column) + first, static_cast<wchar_t>(value),
                   branches.size());
    };
    fill(kCpu, shared.cpu);
    fill(kProcess, shared.pid);
    fill(kThread, shared.tid);
    fill(kThreadName, name_of(*shared.thread).index_in(batch, kThreadName));
  }

  void put_names(Batch& batch, const history::Memory memory, std::span<const Branch> branches) {
    const auto column = [&](Place place) { return batch.values<int32_t>(place) + batch.size(); };
    int32_t* const from_functions = column(kFromFunction);
    int32_t* const from_dsos = column(kFromDso);
    int32_t* const to_functions = column(kToFunction);
    int32_t* const to_dsos = column(kToDso);
    const auto entered = [&batch, stamp = batch.stamp()](AddressNames::Site& site) -> auto& {
      if (site.stamp != stamp) [[unlikely]]
        site.enter_in(stamp, batch.dictionary(kFromFunction), batch.dictionary(kFromDso));
      return site;
    };
    AddressNames& code = names();
    for (size_t row = 0; row < branches.size(); ++row) {
      const Branch& branch = branches[row];
      const auto& from = entered(code.at(memory, branch.from, branch.mode));
      from_functions[row] = from.function_index;
      from_dsos[row] = from.dso_index;
      const auto& to = entered(code.at_target(memory, branch.to, branch.mode));
      to_functions[row] = to.function_index;
      to_dsos[row] = to.dso_index;
    }
  }

  std::array<Kind, 251> kinds_;
};

engine::Statistics read_branches(const Reading& reading) {
  reading.session.set_itrace({.branches = true});
  return Crew(reading).run<BranchRows>({.window_size = kFlowWindow});
}

constexpr Column kRangeColumns[] = {
    {"time", Type::kOptionalInt64},
    {"cpu", Type::kInt32},
    {"process", Type::kInt32},
    {"thread", Type::kInt32},
    {"thread_name", Type::kName},
    {"start_address", Type::kUnsigned64},
    {"last_address", Type::kUnsigned64},
    {"end_address", Type::kUnsigned64},
    {"instructions", Type::kInt32},
    {"function", Type::kName},
    {"dso", Type::kName},
};

class RangeRows final : public RowConsumer<kRangeColumns> {
 public:
  using RowConsumer::RowConsumer;

  void sample(const Sample& sample) override {
    if (sample.event != crew().session.trace_events()->instructions()) return;
    AddressNames::Site& site = names().at(sample.thread->memory, sample.ip, sample.mode);
    rows().add(trace_time(sample.time), sample.cpu, sample.pid, sample.tid, name_of(*sample.thread),
               sample.ip, sample.addr, sample.addr + sample.instruction.size(), sample.period,
               site.function(), site.dso());
  }
};

engine::Statistics read_ranges(const Reading& reading) {
  perf_compat::samples::Itrace itrace{.ranges = true};
  itrace.add("i1i");
  reading.session.set_itrace(itrace);
  return Crew(reading).run<RangeRows>({.window_size = kFlowWindow});
}

constexpr Column kGapColumns[] = {
    {"time", Type::kOptionalInt64}, {"cpu", Type::kInt32},          {"process", Type::kInt32},
    {"thread", Type::kInt32},       {"address", Type::kUnsigned64}, {"code", Type::kInt32},
    {"message", Type::kName},
};

class GapRows final : public RowConsumer<kGapColumns> {
 public:
  using RowConsumer::RowConsumer;

  void sample(const Sample& /*sample*/) override {}

  // A gap whose thread is unknown may be that of any.
  void error(const perfdata::AuxtraceError& error) override {
    const query::Filter& filter = crew().session.options().filter;
    if (filter.keeps_time(error.time) && filter.keeps_cpu(error.cpu) &&
        (error.tid == -1 || filter.keeps_thread({.pid = error.pid, .tid = error.tid}))) {
      rows().add(trace_time(error.time), error.cpu, error.pid, error.tid, error.ip, error.code,
                 printable(error.message));
    }
  }
};

engine::Statistics read_gaps(const Reading& reading) {
  reading.session.set_itrace({.errors = true});
  return Crew(reading).run<GapRows>({.every_error = true});
}

}  // namespace

const Table kBranches{"branches", kBranchColumns, Table::Needs::kBranches, Table::Code::kByAddress,
                      read_branches};
const Table kRanges{"ranges", kRangeColumns, Table::Needs::kFlow, Table::Code::kByAddress,
                    read_ranges};
const Table kGaps{"gaps", kGapColumns, Table::Needs::kTrace, Table::Code::kNone, read_gaps};

}  // namespace branchline::tables
