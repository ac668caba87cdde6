#include "analysis/session.h"
#include "analysis/calls/stack_editor.h"

#include <algorithm>
#include <utility>

#include "analysis/losses.h"
#include "analysis/provenance.h"
#include "analysis/sampling.h"
#include "analysis/suitability.h"
#include "engine/pipeline.h"

namespace branchline::analysis {
namespace {

using trace::Depth;

engine::SourceOptions source_options(const SessionOptions& options) {
  engine::SourceOptions source = options.source;
  source.ignore_time = options.itrace.ignore_time;
  source.trusts_timestamps = options.itrace.trusts_timestamps;
  source.jobs = options.jobs;
  source.search = options.images;
  return source;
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
  const uint64_t start = std::ranges::max(recipe.filter.times, {}, &TimeRange::start).start;
  return start == 0 ? 0 : recipe.source.ticks_at(start + 1);  // as the conversion rounds down
}

// Quick decoding sees too few branches for true stacks, and a branch sample has no call chain.
void choose_stacks(Recipe& recipe, const Needs& needs) {
  const Itrace& itrace = recipe.itrace;
  const bool has_flow =
      recipe.source.content == engine::TraceSource::Content::kFlow && itrace.quickness == 0;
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
    const Filter& filter = recipe.filter;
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

engine::Selection selection_for(const Filter& filter, const engine::TraceSource& source) {
  engine::Selection selection{.cpus = filter.cpus};
  selection.is_wanted = [&filter, &source](const trace::Context& context, uint64_t time) {
    return filter.keeps_thread(context.thread) && filter.keeps_cpu(context.cpu) &&
           filter.keeps_time(source.scale.to_nanoseconds(time));
  };
  if (filter.times.empty() || source.timeless || !source.scale.relates_clocks()) return selection;
  selection.start = source.ticks_at(filter.times.front().start);
  const auto by_end = [](const TimeRange& a, const TimeRange& b) { return a.end < b.end; };
  const uint64_t end = std::max_element(filter.times.begin(), filter.times.end(), by_end)->end;
  if (end < uint64_t{1} << 62) selection.end = source.ticks_at(end + 1);
  return selection;
}

Session::Session(SessionOptions options, Warnings& warnings)
    : options_(std::move(options)),
      warnings_(warnings),
      source_(source_options(options_), warnings),
      images_(search_with_origin(source_, options_.source.path), warnings) {
  check_filters(options_.filter, !options_.times.empty(), source_);
  const auto span = [this] {
    if (source_.is_growing()) {
      warnings_.add(
          "a share of the time needs the whole recording, so nothing comes until it ends");
      source_.read_more(true);
    }
    return recording() != nullptr ? time_span(*recording()) : TimeRange{0, 0};
  };
  options_.filter.times = parse_time_ranges(options_.times, span);
  set_itrace(options_.itrace);
}

void Session::set_itrace(const Itrace& wanted) {
  Itrace& itrace = options_.itrace = wanted;
  events_.clear();
  if (recording() != nullptr) {
    for (const perfdata::Event& event : recording()->events()) events_.push_back(&event);
  }
  if (source_.trace() == nullptr) return;
  fit_to_trace(itrace, source_, warnings_);
  itrace.flushes_branch_stacks = itrace.flushes_branch_stacks && itrace.branch_stack_size != 0 &&
                                 itrace.instructions &&
                                 itrace.unit == Itrace::Unit::kInstructions &&
                                 source_.trace_type() == perfdata::AuxtraceType::kCoreSight;
  trace_events_.emplace(*source_.trace(), options_.itrace, events_.size());
  for (const perfdata::Event& event : trace_events_->all()) events_.push_back(&event);
}

engine::Statistics Session::run(const Needs& needs) {
  options_.itrace.adds_up = needs.adds_up;
  RecordedSamples recorded(source_, options_.itrace, options_.filter, needs);
  engine::Plan plan{.wants_record = recorded.record_filter(),
                    .jobs = options_.jobs,
                    .chunk_size = options_.chunk_size,
                    .in_order = needs.in_order || recorded.needs_order() || options_.jobs == 1,
                    .on_progress = options_.on_progress};
  std::optional<Recipe> recipe;
  std::optional<calls::StackEditor> editor;
  if (const engine::TraceSource* trace = source_.trace()) {
    const auto errors_for_missing = [this](const code::Image& image, uint64_t time) {
      return source_.errors_for_missing(image, time, images_);
    };
    recipe.emplace(Recipe{*trace, options_.itrace, *trace_events_, options_.filter, warnings_,
                          errors_for_missing,
                          needs.call_depth || options_.itrace.callchain_size != 0});
    choose_stacks(*recipe, needs);
    plan.request = request_for(*recipe, needs);
    plan.selection = selection_for(options_.filter, *trace);
    if (recipe->true_chains) {
      editor.emplace(*this);
      plan.wants_record = [wanted = plan.wants_record](const perfdata::Record& record) {
        return calls::Condenser::wants(record) || (wanted && wanted(record));
      };
      plan.request.depth = Depth::kInstructions;
      plan.selection = {.end = plan.selection.end, .is_wanted = plan.selection.is_wanted};
    }
    plan.window_size = window_size_for(*recipe, plan.request, needs);
  }
  ChosenFunctions chosen(*this, options_.filter.symbols);
  Sampling sampling(recipe ? &*recipe : nullptr, editor ? &*editor : nullptr, recorded, plan,
                    [&] { return Gate(options_.filter, chosen, images_, needs.hidden_samples); });
  plan.make_job = [&] { return sampling.make_job(needs.make_consumer()); };
  plan.drops_when_behind = needs.drops_when_behind;
  plan.read_more = [&](const engine::Statistics& statistics) {
    if (needs.on_pause) needs.on_pause(statistics);
    source_.read_more();
  };
  const engine::Statistics statistics = engine::run_pipeline(source_, images_, plan);
  sampling.finish(needs);
  if (editor) calls::warn_about_unknown_stacks(editor->tracker(), warnings_);
  return statistics;
}

void Session::warn_about_losses(const engine::Statistics& statistics, bool lists_errors) const {
  analysis::warn_about_losses(recording() != nullptr ? recording()->name() : options_.source.path,
                              Losses(source_, options_.filter), statistics, lists_errors,
                              warnings_);
}

}  // namespace branchline::analysis
