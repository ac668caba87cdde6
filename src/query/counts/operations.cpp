#include "query/counts/operations.h"

#include <cmath>
#include <unordered_map>

#include "query/counts/sample_counter.h"

namespace branchline::query::counts {
namespace {

// Each taken branch ends one range, so their samples are a fair sample of ranges. To add the ranges
// of other operations would favour those that are long.
void take_operation(const trace::Step& step, const trace::Operation& operation,
                    uint64_t kernel_start, SampleCounter& counter) {
  const bool is_taken = (step.flags & isa::branch::kBranch) != 0;
  const bool knows_range = operation.previous_target != 0;
  if (!is_taken) {
    if ((step.flags & isa::branch::kConditional) != 0 && !knows_range)
      counter.add_not_taken(step.from);
    return;
  }
  if (operation.target == 0 || (step.from >= kernel_start) != (operation.target >= kernel_start))
    return;
  SampledBranch branch{step.from, operation.target};
  branch.is_counted = true;
  branch.is_mispredicted = operation.has(trace::Operation::kMispredicted);
  branch.is_lone = !knows_range;
  counter.add(branch, {});
  if (knows_range) counter.add({.to = operation.previous_target, .is_unseen = true}, branch);
}

// A sample has the start of its range, but not the branch that led there. So of the ranges from one
// place, returns get the share that they have of the sampled branches to that place.
void credit_returns(const symbols::Image& image, BranchCounts& counts) {
  struct Arrivals {
    double all = 0;
    double returns = 0;
  };
  std::unordered_map<uint64_t, Arrivals> arrivals;
  for (const auto [from, to, count] : counts.branches()) {
    arrivals[to].all += static_cast<double>(count);
    if (from == kOutside || exit_at(image, from) == isa::Exit::kReturn)
      arrivals[to].returns += static_cast<double>(count);
  }
  for (Edge& range : counts.list(0)) {
    const auto [all, returns] = arrivals[range.from];
    const uint64_t share =
        returns != 0 ? std::llround(static_cast<double>(range.count) * returns / all) : 0;
    if (share != 0) counts.add_range({range.from, range.to, share}, BranchRange::kAfterReturn);
    range.count -= share;
  }
  std::erase_if(counts.list(0), [](const Edge& range) { return range.count == 0; });
}

}  // namespace

Branches count_operations(Session& session, const BranchQuery& query) {
  const Filter& filter = session.options().filter;
  const input::TraceSource& trace = *session.source().trace();
  const bool any_time = filter.times.empty() || trace.timeless;
  const auto take = [&](const engine::Window& window, SampleCounter& counter) {
    for (const auto& item : window.items) {
      const auto& run = std::get<engine::Run>(item);
      if (!filter.keeps_thread(run.context->thread)) continue;
      counter.use(run.context->thread.memory);
      for (const trace::Step& step : run.steps) {
        if (step.kind != trace::Step::Kind::kOperation) continue;
        if (!any_time && !filter.keeps_time(trace.scale.to_nanoseconds(step.time))) continue;
        take_operation(step, run.batch->operations[step.to], trace.kernel_start, counter);
      }
    }
  };
  Branches found =
      count_samples(session, query,
                    {.request = {.depth = trace::Depth::kBranches, .adds_up_branches = true},
                     .selection = selection_for(filter, trace)},
                    take);
  std::vector<bool> is_credited(found.targets.size());
  for (const symbols::Image* image : found.images) {
    const uint32_t target = query.target_of(*image);
    if (target >= found.targets.size() || is_credited[target]) continue;
    credit_returns(*image, found.targets[target].counts);
    is_credited[target] = true;
  }
  return found;
}

}  // namespace branchline::query::counts
