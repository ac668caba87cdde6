#include "query/counts/sources.h"

#include <algorithm>

#include "query/counts/branch_stacks.h"
#include "query/counts/branches.h"
#include "query/counts/operations.h"
#include "query/losses.h"

namespace branchline::query::counts {
namespace {

template <typename Test>
bool has_event(const Session& session, Test test) {
  return session.recording() != nullptr && std::ranges::any_of(session.recording()->events(), test);
}

// Only some kinds of trace say so themselves.
bool was_recorded_in_part(const perfdata::Recording& recording) {
  const auto& sections = recording.features().sections;
  const auto command = sections.find(perfdata::Feature::kCmdline);
  if (command == sections.end()) return false;
  // Each word follows its length, whose last byte is 0.
  for (std::string_view rest = as_text(command->second.fields.rest()); !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find('\0'));
    if (word == "--") break;
    for (const std::string_view option : {"--filter", "--snapshot", "-S", "--trigger", "--delay"}) {
      if (word.starts_with(option)) return true;
    }
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
  }
  return false;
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

bool is_whole_run(const Session& session, const engine::Statistics& statistics) {
  const Filter& filter = session.options().filter;
  const Losses losses(session.source(), filter);
  const perfdata::Recording* recording = session.recording();
  const auto samples_trace = [](const perfdata::Event& event) {
    return event.has(PERF_SAMPLE_AUX);
  };
  return filter.keeps_all() && statistics.gaps.errors == 0 && statistics.gaps.breaks == 0 &&
         losses.truncations == 0 && losses.partial_buffers == 0 && losses.collisions == 0 &&
         losses.not_recorded.empty() && !losses.unfinished && !has_event(session, samples_trace) &&
         (recording == nullptr || (!recording->is_damaged() && !was_recorded_in_part(*recording)));
}

}  // namespace branchline::query::counts
