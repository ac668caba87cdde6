#include "query/counts/branch_stacks.h"

#include <optional>

#include "query/counts/sample_counter.h"

namespace branchline::query::counts {
namespace {

// Fields of perf_branch_entry. The system's header may be too old to name their values.
struct EntryFlags {
  static constexpr unsigned kInterruptReturn = 11, kInterrupt = 12, kSystemError = 13, kFault = 15;

  unsigned type() const { return bits >> 20 & 0xf; }
  bool is_on_wrong_path() const { return (bits >> 24 & 3) == 1; }
  bool is_not_taken() const { return (bits >> 33 & 1) != 0; }  // as perf writes for SPE
  bool interrupts() const {
    return (bits & perfdata::BranchEntry::kAborted) != 0 || type() == kInterrupt ||
           type() == kSystemError || type() == kFault;
  }

  uint64_t bits;
};

void take_stack(const perfdata::Sample& sample, uint64_t kernel_start, SampleCounter& counter) {
  SampledBranch newer;
  for (const perfdata::BranchEntry& entry : sample.branches) {
    // A few samples on, if those follow in the file.
    constexpr size_t kEntriesAhead = 96;
    __builtin_prefetch(&entry + kEntriesAhead);
    const EntryFlags flags{entry.flags};
    if (flags.is_on_wrong_path()) continue;
    // An end that the recorder may not see is 0.
    const bool from_kernel = entry.from >= kernel_start;
    const bool to_kernel = entry.to >= kernel_start;
    SampledBranch branch{entry.from, entry.to};
    branch.is_mispredicted = (entry.flags & perfdata::BranchEntry::kMispredicted) != 0;
    branch.interrupts = flags.interrupts() || entry.to == 0 || (to_kernel && !from_kernel);
    branch.is_counted = !branch.interrupts && !flags.is_not_taken() && entry.from != 0 &&
                        from_kernel == to_kernel && flags.type() != EntryFlags::kInterruptReturn;
    counter.add(branch, newer);
    newer = branch;
  }
}

}  // namespace

bool lists_last_branches(const perfdata::Event& event) {
  constexpr uint64_t kFilters = PERF_SAMPLE_BRANCH_ANY_CALL | PERF_SAMPLE_BRANCH_ANY_RETURN |
                                PERF_SAMPLE_BRANCH_IND_CALL | PERF_SAMPLE_BRANCH_ABORT_TX |
                                PERF_SAMPLE_BRANCH_COND | PERF_SAMPLE_BRANCH_IND_JUMP |
                                PERF_SAMPLE_BRANCH_CALL;
  const uint64_t kinds = event.attr.branch_sample_type;
  // The stacks that `inject` makes of trace name no kind.
  return event.has(PERF_SAMPLE_BRANCH_STACK) && (kinds & PERF_SAMPLE_BRANCH_CALL_STACK) == 0 &&
         ((kinds & PERF_SAMPLE_BRANCH_ANY) != 0 || (kinds & kFilters) == 0);
}

Branches count_branch_stacks(Session& session, const BranchQuery& query) {
  const Filter& filter = session.options().filter;
  const auto take = [&](const engine::Window& window, SampleCounter& counter) {
    std::optional<history::Thread> thread;
    for (const auto& item : window.items) {
      const auto* placed = std::get_if<engine::PlacedRecord>(&item);
      if (placed == nullptr) continue;
      const perfdata::Sample sample = session.recording()->sample(placed->record);
      const bool is_guests = sample.mode == perfdata::CpuMode::kGuestKernel ||
                             sample.mode == perfdata::CpuMode::kGuestUser;
      if (sample.branches.empty() || is_guests || !lists_last_branches(*sample.event)) continue;
      if (!thread || thread->tid != sample.tid || thread->pid != sample.pid ||
          placed->moment >= thread->valid_until) {
        thread = session.source().history().thread(sample.pid, sample.tid, placed->moment);
      }
      if (!filter.keeps_thread(*thread) || !filter.keeps_cpu(sample.cpu) ||
          !filter.keeps_time(sample.time)) {
        continue;
      }
      counter.use(thread->memory);
      take_stack(sample, session.kernel_start(), counter);
    }
  };
  const auto is_sample = [](const perfdata::Record& record) {
    return record.type == perfdata::RecordType::kSample;
  };
  constexpr size_t kWindowSize = 1 << 13;
  return count_samples(session, query, {.wants_record = is_sample, .window_size = kWindowSize},
                       take);
}

}  // namespace branchline::query::counts
