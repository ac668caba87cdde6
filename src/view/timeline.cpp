#include "view/timeline.h"

#include <algorithm>
#include <cctype>
#include <set>
#include <tuple>

#include "output/wording.h"

namespace branchline::view {
namespace {

using output::CompactJson;
using query::Zoom;
using query::calls::Function;
using query::calls::Slice;

constexpr uint64_t kMostPixels = 8192;

size_t find_in_any_case(std::string_view name, std::string_view text) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  const auto found = std::ranges::search(name, text, {}, lower, lower);
  return found.empty() ? name.npos : found.begin() - name.begin();
}

size_t tracks_with_marks(const std::vector<query::Mark>& marks) {
  std::set<int32_t> tids;
  for (const query::Mark& mark : marks) tids.insert(mark.thread.tid);
  return tids.size();
}

}  // namespace

Timeline::Timeline(query::Session& session)
    : session_(session), zoom_(session), names_(zoom_.functions()) {
  for (size_t track = 0; track < zoom_.tracks().size(); ++track) {
    if (!zoom_.tracks()[track].slices.empty())
      tracks_by_tid_.emplace(zoom_.tracks()[track].tid, track);
  }
}

std::optional<size_t> Timeline::track_of(int32_t tid) const {
  const auto found = tracks_by_tid_.find(tid);
  return found != tracks_by_tid_.end() ? std::optional(found->second) : std::nullopt;
}

std::string Timeline::summary() const {
  const std::string& path = session_.options().source.path;
  CompactJson json;
  json.member("title", path.substr(path.rfind('/') + 1));
  json.member("clock", output::clock_name(zoom_.clock()));
  json.member("origin",
              std::to_string(zoom_.start()));  // more digits than JavaScript's numbers have
  json.member("duration", zoom_.end() - zoom_.start());
  json.member("gaps", zoom_.gaps().errors + zoom_.gaps().breaks);
  json.array("tracks", [&] {
    for (const auto& track : zoom_.tracks()) {
      if (track.slices.empty()) continue;
      json.element([&] {
        json.member("track", &track - zoom_.tracks().data());
        json.member("pid", track.pid);
        json.member("tid", track.tid);
        json.member("comm", track.comm);
      });
    }
  });
  return json.finish();
}

// Those that start with the text come first, and then the shortest.
std::string Timeline::find_names(const Parameters& parameters) const {
  constexpr size_t kMostNames = 50;
  const std::string text = parameters.text("text");
  std::vector<std::tuple<bool, size_t, std::string_view, const Function*>> found;
  for (const Function* function : zoom_.functions()) {
    const size_t at = function != nullptr ? find_in_any_case(function->name, text) : text.npos;
    if (at != text.npos)
      found.emplace_back(at != 0, function->name.size(), function->name, function);
  }
  std::ranges::sort(found);
  NameTable table;
  for (size_t i = 0; i < std::min(found.size(), kMostNames); ++i)
    table.number_of(std::get<3>(found[i]));
  CompactJson json;
  table.write(json, names_);
  return json.finish();
}

Zoom::View Timeline::view_of(const Parameters& parameters) const {
  constexpr uint64_t kMostTracks = 256;
  const uint64_t start = parameters.number("start");
  const uint64_t end = std::max(start, parameters.number("end"));
  return {zoom_.start() + start, zoom_.start() + end,
          std::max({parameters.number("resolution"), (end - start) / kMostPixels, uint64_t{1}}),
          parameters.number("first"), std::min(parameters.number("count"), kMostTracks)};
}

std::optional<std::string> Timeline::outline(const Parameters& parameters) const {
  const Zoom::View view = view_of(parameters);
  const bool is_rough = !zoom_.is_outline_enough(view);
  if (is_rough && (parameters.flag("fine") || zoom_.is_detail_near(view))) return std::nullopt;
  return picture(view, zoom_.outline(view), is_rough);
}

std::string Timeline::slices(const Parameters& parameters) {
  const Zoom::View view = view_of(parameters);
  return picture(view, zoom_.detail(view), false);
}

std::string Timeline::picture(const Zoom::View& view, const Zoom::Picture& picture,
                              bool is_rough) const {
  NameTable table;
  CompactJson json;
  json.member("rough", is_rough);
  json.objects("tracks", picture, [&](const std::vector<Slice>& slices) {
    std::vector<int64_t> numbers;
    for (const Slice& slice : slices) {
      const auto add = [&](auto... more) { (numbers.push_back(more), ...); };
      add(slice.start - zoom_.start(), slice.end - zoom_.start(), slice.depth,
          table.number_of(slice.function), slice.calls, slice.gaps);
    }
    json.member("track", view.first_track + (&slices - picture.data()));
    json.member("slices", numbers);
  });
  table.write(json, names_);
  return json.finish();
}

std::string Timeline::find_call(const Parameters& parameters) {
  const std::optional<uint64_t> start = parameters.find_number("start");
  const Zoom::Call from{
      parameters.find_number("track").value_or(0),
      {.start = zoom_.start() + start.value_or(0),
       .depth = static_cast<uint32_t>(parameters.find_number("depth").value_or(0))}};
  const std::optional<Zoom::Call> call = zoom_.find_call(
      names_.number_of(parameters.text("function")), from,
      parameters.flag("backwards")                                  ? Zoom::Direction::kBefore
      : parameters.find_number("track") && !parameters.flag("from") ? Zoom::Direction::kAfter
                                                                    : Zoom::Direction::kFrom);
  CompactJson json;
  if (call) {
    json.object("call", [&] {
      json.member("track", call->track);
      json.member("depth", call->slice.depth);
      json.member("start", call->slice.start - zoom_.start());
      json.member("end", call->slice.end - zoom_.start());
    });
  }
  return json.finish();
}

// At most one for a few pixels of each track.
std::string Timeline::marks(const Parameters& parameters,
                            const std::vector<query::Mark>& marks) const {
  constexpr uint64_t kPixelsForMark = 6;
  constexpr size_t kMostMarks = 10'000;
  const uint64_t start = zoom_.start() + parameters.number("start");
  const uint64_t end = std::max(start, zoom_.start() + parameters.number("end"));
  const uint64_t most_for_track =
      std::min(parameters.number("pixels") / kPixelsForMark,
               kMostMarks / std::max<size_t>(tracks_with_marks(marks), 1));
  const uint64_t step = (end - start) / (most_for_track + 1) + 1;
  std::set<std::pair<size_t, uint64_t>> taken;
  CompactJson json;
  json.array("marks", [&] {
    for (auto mark = std::ranges::lower_bound(marks, start, {}, &query::Mark::time);
         mark != marks.end() && mark->time <= end; ++mark) {
      const std::optional<size_t> track = track_of(mark->thread.tid);
      if (!track || !taken.emplace(*track, mark->time / step).second) continue;
      json.element([&] {
        json.member("track", *track);
        json.member("time", mark->time - zoom_.start());
        json.member("number", std::to_string(mark->number));
      });
    }
  });
  return json.finish();
}

}  // namespace branchline::view
