#include "query/zoom.h"

#include <algorithm>
#include <tuple>

namespace branchline::query {
namespace {

using namespace calls;

constexpr uint32_t kDeepest = 200;
constexpr size_t kMostSlices = 60'000;  // in a picture

// Row by row, so that the merged calls still show how deep they went.
class Rows {
 public:
  explicit Rows(const Zoom::View& view) : view_(view) {}

  void add(const Slice& slice) {
    if (slice.end < view_.start || slice.start > view_.end || slice.depth >= kDeepest) return;
    if (slice.depth >= rows_.size()) rows_.resize(slice.depth + 1);
    std::vector<Slice>& row = rows_[slice.depth];
    const size_t size = row.size();
    row.push_back(slice);
    row.resize(add_slice(row.data(), size, slice, view_.resolution));
  }

  std::vector<Slice> joined() const {
    std::vector<Slice> all;
    for (const std::vector<Slice>& row : rows_) all.insert(all.end(), row.begin(), row.end());
    return all;
  }

 private:
  const Zoom::View& view_;
  std::vector<std::vector<Slice>> rows_;
};

// Notes the calls of one function that begin and end within the pass.
class Finder final : public Observer {
 public:
  Finder(const Function& function, std::function<void(const Zoom::Call&)> found)
      : function_(function), found_(std::move(found)) {}

  void enter(const Thread& thread, const Function& function, Edge /*edge*/) override {
    if (&function != &function_) return;
    if (thread.index >= open_.size()) open_.resize(thread.index + 1);
    open_[thread.index].push_back({thread.now, 0, &function, thread.depth, 0, 1});
  }
  void leave(const Thread& thread, Edge /*edge*/) override {
    if (thread.index >= open_.size()) return;
    std::vector<Slice>& open = open_[thread.index];
    if (open.empty() || open.back().depth != thread.depth) return;
    open.back().end = thread.now;
    found_({thread.index, open.back()});
    open.pop_back();
  }
  bool takes_sums() const override { return true; }
  bool take_sums(const Thread& /*thread*/, const CallSums& sums) override {
    return std::ranges::count(sums.nodes, &function_, &CallSums::Node::function) == 0;
  }

 private:
  const Function& function_;
  std::function<void(const Zoom::Call&)> found_;
  std::vector<std::vector<Slice>> open_;  // by thread
};

}  // namespace

Zoom::Zoom(Session& session) : trace_(session.source().trace()), walk_(session, {}) {
  walk_.read_long_calls(long_calls_);
  functions_ = walk_.functions_that_ran();
  walk_.functions().tell_apart();
  for (const LongCalls::Track& track : tracks()) {
    for (const Slice& slice : track.slices) {
      start_ = std::min(start_, slice.start);
      end_ = std::max(end_, slice.end);
    }
  }
  if (const auto window = session.source().window()) {
    start_ = std::max(start_, window->start);
    end_ = std::min(end_, window->end);
  }
  start_ = std::min(start_, end_);
}

// The first and the last. A call that is seen between the two times, and that they do not hold
// whole, is among the long ones.
std::pair<size_t, size_t> Zoom::stretches_for(uint64_t start, uint64_t end) const {
  const index::Index& index = walk_.index();
  if (clock() == Clock::kNone) return {0, index.checkpoints.size()};
  const uint64_t margin = long_calls_.threshold() + 1;
  return {index.checkpoints_until(trace_->scale.ticks_at(start - std::min(start, margin))),
          index.checkpoints_until(trace_->scale.ticks_at(end + margin))};
}

bool Zoom::is_outline_enough(const View& view) const {
  return long_calls_.threshold() <= view.resolution;
}

bool Zoom::is_detail_near(const View& view) const {
  constexpr size_t kMostStretches = 8;
  const auto [first, last] = stretches_for(view.start, view.end);
  return last - first < kMostStretches;
}

Zoom::Picture Zoom::outline(const View& view) const { return draw_to_fit(view, nullptr); }

Zoom::Picture Zoom::detail(const View& view) {
  const uint64_t threshold = std::min(view.resolution, long_calls_.threshold());
  LongCalls decoded(
      {.threshold = threshold, .most = 16 * kMostSlices, .start = view.start, .end = view.end});
  const auto [first, last] = stretches_for(view.start, view.end);
  Blind blind;
  walk_.run_stretches(first, last, blind, &decoded);
  return draw_to_fit(view, &decoded);
}

Zoom::Picture Zoom::draw(const View& view, const LongCalls* decoded) const {
  const auto is_long = [this](const Slice& one) {
    return !one.is_shorter_than(long_calls_.threshold());
  };
  const auto is_earlier = [](const Slice& a, const Slice& b) {
    return std::tie(a.end, a.start) < std::tie(b.end, b.start);
  };
  Picture picture;
  for (size_t track = view.first_track;
       track < tracks().size() && track - view.first_track < view.tracks; ++track) {
    const std::vector<Slice>& known = tracks()[track].slices;
    const auto first = std::ranges::lower_bound(known, view.start, {}, &Slice::end);
    Rows rows(view);
    if (decoded == nullptr) {
      std::for_each(first, known.end(), [&](const Slice& slice) { rows.add(slice); });
    } else {
      std::vector<Slice> slices;
      std::copy_if(first, known.end(), std::back_inserter(slices),
                   [&](const Slice& one) { return one.start <= view.end && is_long(one); });
      if (track < decoded->tracks().size()) {
        std::ranges::remove_copy_if(decoded->tracks()[track].slices, std::back_inserter(slices),
                                    is_long);
      }
      std::ranges::stable_sort(slices, is_earlier);
      for (const Slice& slice : slices) rows.add(slice);
    }
    picture.push_back(rows.joined());
  }
  return picture;
}

Zoom::Picture Zoom::draw_to_fit(View view, const LongCalls* decoded) const {
  for (;; view.resolution = 2 * view.resolution + 1) {
    Picture picture = draw(view, decoded);
    size_t size = 0;
    for (const std::vector<Slice>& track : picture) size += track.size();
    if (size <= kMostSlices || view.resolution > view.end - view.start) return picture;
  }
}

std::optional<Zoom::Call> Zoom::find_call(size_t function, const Call& from, Direction direction) {
  const bool backwards = direction == Direction::kBefore;
  const auto precedes = [backwards](const Call& a, const Call& b) {
    const auto key = [](const Call& one) {
      return std::tuple(one.slice.start, one.track, one.slice.depth);
    };
    return backwards ? key(b) < key(a) : key(a) < key(b);
  };
  std::optional<Call> best;
  const auto offer = [&](const Call& call) {
    if ((direction == Direction::kFrom ? !precedes(call, from) : precedes(from, call)) &&
        (!best || precedes(call, *best)))
      best = call;
  };
  for (size_t track = 0; track < tracks().size(); ++track) {
    for (const Slice& slice : tracks()[track].slices) {
      if (slice.function == functions_[function]) offer({track, slice});
    }
  }

  const index::Index& index = walk_.index();
  std::vector<bool> wanted(functions_.size());
  wanted[function] = true;
  const size_t count = index.entered.size();
  const auto [earliest, latest] = stretches_for(from.slice.start, from.slice.start);
  for (size_t stretch = backwards ? latest : earliest; stretch < count;
       stretch += backwards ? -1 : 1) {
    if (best) {
      const auto [first, last] = stretches_for(best->slice.start, best->slice.start);
      if (backwards ? stretch < first : stretch > last) break;
    }
    if (!index.entered[stretch].has_any(wanted)) continue;
    Finder finder(*functions_[function], offer);
    // Calls that end in the stretches around it are whole only in a longer run. That run then
    // settles those stretches too.
    const auto around = [&](size_t middle) {
      const uint64_t end = middle + 1 < count
                               ? trace_->scale.to_nanoseconds(index.checkpoints[middle].time())
                               : end_;
      const auto [first, last] = stretches_for(end, end);
      return std::pair(std::min(first, middle), std::max(last, middle));
    };
    const auto [first, last] = around(stretch);
    walk_.run_stretches(backwards ? first : stretch, around(backwards ? stretch : last).second,
                        finder, nullptr);
    stretch = backwards ? first : last;
  }
  return best;
}

}  // namespace branchline::query
