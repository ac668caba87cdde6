#include "query/session.h"
#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/wording.h"
#include "formats/table.h"
#include "query/losses.h"
#include "query/provenance.h"
#include "query/suitability.h"

namespace branchline::query {
namespace {

input::SourceOptions source_options(const SessionOptions& options) {
  input::SourceOptions source = options.source;
  source.jobs = options.jobs;
  source.search = options.images;
  return source;
}

// An archive of a window has some trace around it, which is there only for the decoder.
void keep_to_window(const input::Source& source, std::vector<TimeRange>& times) {
  const auto window = source.window();
  if (!window || (source.trace() != nullptr && source.trace()->timeless)) return;
  if (times.empty()) times.emplace_back();
  for (TimeRange& range : times) {
    range = {std::max(range.start, window->start), std::min(range.end, window->end)};
  }
  std::erase_if(times, [](const TimeRange& range) { return range.start > range.end; });
  if (times.empty()) {
    throw UsageError("--time: {} holds only the window from {} to {}", source.recording()->name(),
                     seconds_text(window->start), seconds_text(window->end));
  }
}

}  // namespace

engine::Selection selection_for(const Filter& filter, const input::TraceSource& source) {
  engine::Selection selection{.cpus = filter.cpus};
  selection.is_wanted = [&filter, &source](const trace::Context& context, uint64_t time) {
    return filter.keeps_thread(context.thread) && filter.keeps_cpu(context.cpu) &&
           filter.keeps_time(source.scale.to_nanoseconds(time));
  };
  if (filter.times.empty() || source.timeless || !source.scale.relates_clocks()) return selection;
  selection.start = source.scale.ticks_at(filter.times.front().start);
  const auto by_end = [](const TimeRange& a, const TimeRange& b) { return a.end < b.end; };
  const uint64_t end = std::max_element(filter.times.begin(), filter.times.end(), by_end)->end;
  if (end < uint64_t{1} << 62) selection.end = source.scale.ticks_at(end + 1);
  return selection;
}

Session::Session(SessionOptions options, Warnings& warnings)
    : options_(std::move(options)),
      warnings_(warnings),
      source_(source_options(options_), formats::all(), warnings),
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
  keep_to_window(source_, options_.filter.times);
}

void Session::warn_about_losses(const engine::Statistics& statistics, bool lists_errors) const {
  query::warn_about_losses(recording() != nullptr ? recording()->name() : options_.source.path,
                           Losses(source_, options_.filter), statistics, lists_errors, warnings_);
}

}  // namespace branchline::query
