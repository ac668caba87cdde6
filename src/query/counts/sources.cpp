#include "query/counts/sources.h"

#include <algorithm>

#include "query/counts/branch_stacks.h"
#include "query/counts/branches.h"
#include "query/counts/operations.h"

namespace branchline::query::counts {
namespace {

template <typename Test>
bool has_event(const Session& session, Test test) {
  return session.recording() != nullptr && std::ranges::any_of(session.recording()->events(), test);
}

}  // namespace

std::optional<BinaryCounts::Source> source_of_branches(const Session& session) {
  const input::TraceSource* trace = session.source().trace();
  const bool has_stacks = has_event(session, lists_last_branches);
  if (trace == nullptr)
    return has_stacks ? std::optional(BinaryCounts::kBranchStacks) : std::nullopt;
  const bool is_sampled = trace->content == input::TraceSource::Content::kOperations;
  // `inject` may leave the description of the trace that it has replaced.
  if (has_stacks && (is_sampled || trace->streams.empty())) return BinaryCounts::kBranchStacks;
  return is_sampled ? BinaryCounts::kOperations : BinaryCounts::kTrace;
}

std::string why_no_branches(const Session& session) {
  const auto has_stack = [](const perfdata::Event& one) {
    return one.has(PERF_SAMPLE_BRANCH_STACK);
  };
  return session.options().source.path +
         (has_event(session, has_stack)
              ? " has only some kinds of branches in its samples; record with -b or -j any"
              : " has no trace of branches, and no branches in its samples; record with "
                "-e intel_pt//u, -e cs_etm//u, -e arm_spe// or -b");
}

Branches count_from(BinaryCounts::Source source, Session& session, const BranchQuery& query) {
  if (source == BinaryCounts::kBranchStacks) return count_branch_stacks(session, query);
  if (source == BinaryCounts::kOperations) return count_operations(session, query);
  return count_branches(session, query);
}

}  // namespace branchline::query::counts
