#include "perf_compat/samples/sample_session.h"

#include <algorithm>
#include <utility>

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
uint16_t trail_length_for(const Recipe& recipe) {
  constexpr uint64_t kSparsePeriod = 256;
  constexpr uint64_t kTrailsInPeriod = 8;
  const Itrace& itrace = recipe.itrace;
  if (itrace.branches || itrace.ranges || recipe.keeps_calls) return 0;
  const Period period = recipe.period();
  const uint64_t length = std::min<uint64_t>(period.due() / kTrailsInPeriod, UINT16_MAX / 2);
  if (!recipe.uses_threads())
    return period.in_time() || period.due() >= kSparsePeriod ? std::max<uint64_t>(length, 1) : 0;
  const bool has_lulls =
      recipe.filter.times.empty() && !(period.in_time() && recipe.source.coarse_clock);
  return has_lulls && length >= trace::Request::kLongTrail ? length : 0;
}

// Which samples are skipped is known only once they are counted, so that wait has no end in time.
std::optional<uint64_t> frequency_waits_until(const Recipe& recipe) {
  if (!recipe.may_put_off_frequency()) return std::nullopt;
  if (recipe.itrace.skip != 0 || !recipe.source.scale.relates_clocks()) return UINT64_MAX;
  const uint64_t start = std::ranges::max(recipe.filter.times, {}, &query::TimeRange::start).start;
  return start == 0 ? 0 : recipe.source.ticks_at(start + 1);  // as the conversion rounds down
}

// Quick decoding sees too few branches for true stacks, and a branch sample has no call chain.
void choose_stacks(Recipe& recipe, const Needs& needs) {
  const Itrace& itrace = recipe.itrace;
  const bool has_flow =
      recipe.source.content == input::TraceSource::Content::kFlow && itrace.quickness == 0;
  const bool has_chains = itrace.callchain_size != 0 && (itrace.instructions || itrace.power ||
                                                         itrace.transactions || itrace.ptwrites);
  recipe.true_depths = needs.stacks == Needs::Stacks::kTrue && needs.call_depth;
  recipe.true_chains =
      recipe.true_depths || (needs.stacks != Needs::Stacks::kPerfs && has_chains && has_flow);
  recipe.keeps_perfs_calls =
      recipe.true_chains ? needs.call_depth && !recipe.true_depths : recipe.keeps_calls;
}

trace::Request request_for(const Recipe& recipe, const Needs& needs) {
  const Itrace& itrace = recipe.itrace;
  trace::Request request{.frequency_waits_until = frequency_waits_until(recipe),
                         .quickness = itrace.quickness};
  if (needs.cycles) {
    request.cycles = itrace.approximate_ipc ? trace::Request::Cycles::kApproximate
                                            : trace::Request::Cycles::kExact;
  }
  if (itrace.instructions) {
    request.progress = recipe.period().in_time();
    if (request.progress && !recipe.source.coarse_clock) {
      request.period_ticks = recipe.period().due();
    }
    request.samples_each_instruction = recipe.period().takes_all();
  }
  const bool plain = !itrace.branches && !recipe.uses_threads() && itrace.skip == 0 &&
                     recipe.filter.times.empty() && !needs.cycles;
  if (needs.adds_up && request.samples_each_instruction && plain) {
    request.depth = Depth::kCounts;
    const query::Filter& filter = recipe.filter;
    request.merges_threads = needs.merges_threads && filter.cpus.empty() && filter.pids.empty() &&
                             filter.tids.empty() && filter.symbols.empty();
  } else if (itrace.instructions || needs.cycles) {
    request.depth = Depth::kInstructions;
    if (!needs.cycles) request.trail_length = trail_length_for(recipe);
  } else if (itrace.branch_stack_size != 0 ||
             (itrace.branches && !itrace.calls && !itrace.returns)) {
    request.depth = Depth::kBranches;
  } else if (itrace.branches || recipe.keeps_calls) {
    request.depth = Depth::kCalls;
  }
  return request;
}

// Keeps a window's output to a megabyte or so, which stays in the cache.
size_t window_size_for(const Recipe& recipe, const trace::Request& request, const Needs& needs) {
  constexpr size_t kSteps = 8192;
  constexpr size_t kInstructionsPerStep = 6;
  // Each step is then a line of some 250 bytes.
  if (request.depth == Depth::kBranches && recipe.itrace.branches) return kSteps / 2;
  if (request.depth != Depth::kInstructions || recipe.itrace.branches || recipe.itrace.ranges) {
    return kSteps;
  }
  const size_t frames = needs.adds_up ? 0 : recipe.itrace.callchain_size;
  const size_t lines = 1 + frames / 2 + recipe.itrace.branch_stack_size / 4;
  const uint64_t period = std::min<uint64_t>(recipe.period().due(), kSteps);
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
                                 itrace.instructions &&
                                 itrace.unit == Itrace::Unit::kInstructions &&
                                 source().format()->in_perf.flushes_branch_stacks;
  trace_events_.emplace(*source().trace(), itrace_, events_.size());
  for (const perfdata::Event& event : trace_events_->all()) events_.push_back(&event);
}

engine::Statistics SampleSession::run(const Needs& needs) {
  itrace_.adds_up = needs.adds_up;
  RecordedSamples recorded(source(), itrace_, options().filter, needs);
  engine::Plan plan{.wants_record = recorded.record_filter(),
                    .jobs = options().jobs,
                    .chunk_size = options().chunk_size,
                    .in_order = needs.in_order || recorded.needs_order() || options().jobs == 1,
                    .on_progress = options().on_progress};
  std::optional<Recipe> recipe;
  std::optional<query::calls::StackEditor> editor;
  if (const input::TraceSource* trace = source().trace()) {
    const auto errors_for_missing = [this, trace](const symbols::Image& image, uint64_t time) {
      const uint64_t when = trace->timeless ? trace::kEndOfTime : time;
      return opened_files_->errors_for_missing(image.file(), when, images());
    };
    recipe.emplace(Recipe{*trace, itrace_, *trace_events_, options().filter, warnings(),
                          errors_for_missing, needs.call_depth || itrace_.callchain_size != 0});
    choose_stacks(*recipe, needs);
    plan.request = request_for(*recipe, needs);
    plan.selection = query::selection_for(options().filter, *trace);
    if (recipe->true_chains) {
      editor.emplace(*this);
      plan.wants_record = [wanted = plan.wants_record](const perfdata::Record& record) {
        return query::calls::Condenser::wants(record) || (wanted && wanted(record));
      };
      plan.request.depth = Depth::kInstructions;
      plan.selection = {.end = plan.selection.end, .is_wanted = plan.selection.is_wanted};
    }
    plan.window_size = window_size_for(*recipe, plan.request, needs);
  }
  query::ChosenFunctions chosen(*this, options().filter.symbols);
  Sampling sampling(recipe ? &*recipe : nullptr, editor ? &*editor : nullptr, recorded, plan,
                    [&] { return Gate(options().filter, chosen, images(), needs.hidden_samples); });
  plan.make_job = [&] { return sampling.make_job(needs.make_consumer()); };
  plan.drops_when_behind = needs.drops_when_behind;
  plan.read_more = [&](const engine::Statistics& statistics) {
    if (needs.on_pause) needs.on_pause(statistics);
    read_more();
  };
  const engine::Statistics statistics = engine::run_pipeline(source(), images(), plan);
  sampling.finish(needs);
  if (editor) query::calls::warn_about_unknown_stacks(editor->tracker(), warnings());
  return statistics;
}

}  // namespace branchline::perf_compat::samples
