#include "perf_compat/samples/sample_session.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/error.h"
#include "engine/pipeline.h"
#include "perf_compat/samples/itrace_fit.h"
#include "perf_compat/samples/sampling.h"
#include "query/calls/stack_editor.h"
#include "query/chosen_functions.h"

namespace branchline::perf_compat::samples {
namespace {

using trace::Depth;

query::SessionOptions session_options(const SampleOptions& options, OpenedFiles& opened) {
  query::SessionOptions session = options;
  session.source.ignore_time = options.itrace.ignore_time;
  session.source.trusts_timestamps = options.itrace.trusts_timestamps;
  session.source.on_record = std::bind_front(&OpenedFiles::take, &opened);
  return session;
}

// A trail costs more than its steps if it has to be unfolded, so few may hold a sample, or one of
// the last branches before it.
uint16_t trail_length_for(const SampleSettings& settings) {
  constexpr uint64_t kSparsePeriod = 256;
  constexpr uint64_t kTrailsInPeriod = 8;
  const Itrace& itrace = settings.itrace;
  if (itrace.branches || itrace.ranges || settings.keeps_calls) return 0;
  const Period period = settings.period();
  const uint64_t length = std::min<uint64_t>(period.due() / kTrailsInPeriod, UINT16_MAX / 2);
  if (!settings.uses_threads())
    return period.in_time() || period.due() >= kSparsePeriod ? std::max<uint64_t>(length, 1) : 0;
  const bool skips_intervals =
      settings.filter.times.empty() && !(period.in_time() && settings.source.coarse_clock);
  return skips_intervals && length >= trace::Request::kLongTrail ? length : 0;
}

// Which samples are skipped is known only once they are counted, so that wait has no end in time.
std::optional<uint64_t> frequency_waits_until(const SampleSettings& settings) {
  if (!settings.may_put_off_frequency()) return std::nullopt;
  if (settings.itrace.skip != 0 || !settings.source.scale.relates_clocks()) return UINT64_MAX;
  const uint64_t start =
      std::ranges::max(settings.filter.times, {}, &query::TimeRange::start).start;
  return start == 0 ? 0
                    : settings.source.scale.ticks_at(start + 1);  // as the conversion rounds down
}

// Quick decoding sees too few branches for true stacks, and a branch sample has no call chain.
void choose_stacks(SampleSettings& settings, const Needs& needs) {
  const Itrace& itrace = settings.itrace;
  const bool has_flow =
      settings.source.content == input::TraceSource::Content::kFlow && itrace.quickness == 0;
  const bool has_chains =
      itrace.callchain_size != 0 &&
      (itrace.adds_callchains || itrace.instructions || itrace.power || itrace.transactions ||
       itrace.ptwrites || !settings.events.aux_output().empty());
  settings.true_depths = needs.stacks == Needs::Stacks::kTrue && needs.call_depth;
  settings.true_chains =
      settings.true_depths || (needs.stacks != Needs::Stacks::kPerfs && has_chains && has_flow);
  settings.keeps_perfs_calls =
      settings.true_chains ? needs.call_depth && !settings.true_depths : settings.keeps_calls;
}

trace::Request request_for(const SampleSettings& settings, const Needs& needs) {
  const Itrace& itrace = settings.itrace;
  trace::Request request{.frequency_waits_until = frequency_waits_until(settings),
                         .quickness = itrace.quickness};
  if (needs.cycles) {
    request.cycles = itrace.approximate_ipc ? trace::Request::Cycles::kApproximate
                                            : trace::Request::Cycles::kExact;
  }
  if (itrace.instructions) {
    request.progress = settings.period().in_time();
    if (request.progress && !settings.source.coarse_clock) {
      request.period_ticks = settings.period().due();
    }
    request.samples_each_instruction = settings.period().takes_all();
  }
  const bool plain = !itrace.branches && !settings.uses_threads() && itrace.skip == 0 &&
                     settings.filter.times.empty() && !needs.cycles;
  if (needs.adds_up && request.samples_each_instruction && plain) {
    request.depth = Depth::kCounts;
    const query::Filter& filter = settings.filter;
    request.merges_threads = needs.merges_threads && filter.cpus.empty() && filter.pids.empty() &&
                             filter.tids.empty() && filter.symbols.empty();
  } else if (itrace.instructions || needs.cycles) {
    request.depth = Depth::kInstructions;
    if (!needs.cycles) request.trail_length = trail_length_for(settings);
  } else if (itrace.branch_stack_size != 0 ||
             (itrace.branches && !itrace.calls && !itrace.returns)) {
    request.depth = Depth::kBranches;
  } else if (itrace.branches || settings.keeps_calls) {
    request.depth = Depth::kCalls;
  }
  return request;
}

// Keeps a window's output to a megabyte or so, which stays in the cache.
size_t window_size_for(const SampleSettings& settings, const trace::Request& request,
                       const Needs& needs) {
  constexpr size_t kSteps = 8192;
  constexpr size_t kInstructionsPerStep = 6;
  if (needs.window_size != 0) return needs.window_size;
  if (request.depth == Depth::kCounts) return 8 * kSteps;
  // Each step is then a line of some 250 bytes.
  if (request.depth == Depth::kBranches && settings.itrace.branches) return kSteps / 2;
  if (request.depth != Depth::kInstructions || settings.itrace.branches || settings.itrace.ranges) {
    return kSteps;
  }
  const size_t frames = needs.adds_up ? 0 : settings.itrace.callchain_size;
  const size_t lines = 1 + frames / 2 + settings.itrace.branch_stack_size / 4;
  const uint64_t period = std::min<uint64_t>(settings.period().due(), kSteps);
  return std::clamp<size_t>(kSteps * period / (kInstructionsPerStep * lines), 16, 4 * kSteps);
}

}  // namespace

SampleSession::SampleSession(const SampleOptions& options, Warnings& warnings)
    : SampleSession(options, warnings, std::make_unique<OpenedFiles>()) {}

SampleSession::SampleSession(const SampleOptions& options, Warnings& warnings,
                             std::unique_ptr<OpenedFiles> opened)
    : query::Session(session_options(options, *opened), warnings),
      opened_files_(std::move(opened)) {
  set_itrace(options.itrace);
}

void SampleSession::set_itrace(const Itrace& wanted) {
  Itrace& itrace = itrace_ = wanted;
  events_.clear();
  if (recording() != nullptr) {
    for (const perfdata::Event& event : recording()->events()) events_.push_back(&event);
  }
  if (source().trace() == nullptr) return;
  fit_to_trace(itrace, source(), warnings());
  itrace.flushes_branch_stacks = itrace.flushes_branch_stacks && itrace.branch_stack_size != 0 &&
                                 itrace.instructions && !itrace.adds_branch_stacks &&
                                 itrace.unit == Itrace::Unit::kInstructions &&
                                 source().format()->in_perf.flushes_branch_stacks;
  if (itrace.adds_stacks() && recording() != nullptr) {
    with_added_stacks_.assign(recording()->events().begin(), recording()->events().end());
    for (perfdata::Event& event : with_added_stacks_) {
      if (itrace.adds_callchains) event.attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
      if (itrace.adds_branch_stacks) event.attr.sample_type |= PERF_SAMPLE_BRANCH_STACK;
      events_[event.index] = &event;
    }
  }
  trace_events_.emplace(*source().trace(), itrace_, recording());
  for (const perfdata::Event& event : trace_events_->all()) events_.push_back(&event);
}

engine::Statistics SampleSession::run(const Needs& needs) {
  if (itrace_.adds_stacks() && !needs.takes_added_stacks) {
    throw UsageError("--itrace: 'G' and 'L' are for script and report");
  }
  itrace_.adds_up = needs.adds_up;
  RecordedSamples recorded(source(), itrace_, options().filter, needs);
  engine::Plan plan{.wants_record = recorded.record_filter(),
                    .jobs = options().jobs,
                    .chunk_size = options().chunk_size,
                    .in_order = needs.in_order || recorded.needs_order() || options().jobs == 1,
                    .on_progress = options().on_progress};
  std::optional<SampleSettings> settings;
  std::optional<query::calls::StackEditor> editor;
  std::optional<query::calls::Walk::Position> lead_in;
  if (const input::TraceSource* trace = source().trace()) {
    const auto errors_for_missing = [&, trace](const symbols::Image& image, uint64_t time) {
      if (needs.every_error) return std::numeric_limits<int>::max();
      const uint64_t when = trace->timeless ? trace::kEndOfTime : time;
      return opened_files_->errors_for_missing(image.file(), when, images());
    };
    settings.emplace(SampleSettings{*trace, itrace_, *trace_events_, options().filter, warnings(),
                                    errors_for_missing,
                                    needs.call_depth || itrace_.callchain_size != 0});
    choose_stacks(*settings, needs);
    plan.request = request_for(*settings, needs);
    plan.selection = query::selection_for(options().filter, *trace);
    if (settings->true_chains) {
      editor.emplace(*this);
      const uint64_t start = std::exchange(plan.selection.start, 0);
      // A count of cycles is a sum over all trace before it.
      if (start != 0 && !needs.cycles && !source().is_growing()) {
        plan.selection.from = &lead_in.emplace(editor->advance(start - 1)).cut;
        plan.selection.has_all_records = static_cast<bool>(plan.wants_record);
      }
      plan.wants_record = [wanted = plan.wants_record](const perfdata::Record& record) {
        return query::calls::TransferExtractor::wants(record) || (wanted && wanted(record));
      };
      plan.request.depth = Depth::kInstructions;
      plan.selection.cpus.clear();
    }
    plan.window_size = window_size_for(*settings, plan.request, needs);
  }
  query::ChosenFunctions chosen(*this, options().filter.symbols);
  Sampling sampling(
      settings ? &*settings : nullptr, editor ? &*editor : nullptr, recorded, plan,
      [&] { return SampleFilter(options().filter, chosen, images(), needs.hidden_samples); });
  if (lead_in) sampling.start_at(lead_in->cut, lead_in->progress);
  plan.make_job = [&] { return sampling.make_job(needs.make_consumer()); };
  plan.on_end = [&](TaskPool& pool) { sampling.hand_over_counts(needs, pool); };
  plan.drops_when_behind = needs.drops_when_behind;
  plan.read_more = [&](const engine::Statistics& statistics) {
    TaskPool this_thread(1);
    sampling.hand_over_counts(needs, this_thread);
    if (needs.on_pause) needs.on_pause(statistics);
    read_more();
  };
  engine::Statistics statistics = engine::run_pipeline(source(), images(), plan);
  if (lead_in) statistics.add_work(lead_in->statistics);
  sampling.finish(needs);
  if (editor) query::calls::warn_about_unknown_stacks(editor->tracker(), warnings());
  return statistics;
}

}  // namespace branchline::perf_compat::samples
