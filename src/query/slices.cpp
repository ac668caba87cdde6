#include "query/slices.h"

#include <algorithm>

namespace branchline::query {

using namespace calls;

void Track::for_each_edge(const std::function<void(const Slice&, bool begins)>& visit) const {
  // Read backwards, each slice comes before those within it.
  std::vector<std::pair<uint32_t, bool>> edges;
  std::vector<uint32_t> around;
  const auto begin_from = [&](uint32_t depth) {
    for (; !around.empty() && slices[around.back()].depth >= depth; around.pop_back()) {
      edges.emplace_back(around.back(), true);
    }
  };
  for (uint32_t index = slices.size(); index-- != 0;) {
    begin_from(slices[index].depth);
    edges.emplace_back(index, false);
    around.push_back(index);
  }
  begin_from(0);
  std::for_each(edges.rbegin(), edges.rend(),
                [&](auto edge) { visit(slices[edge.first], edge.second); });
}

void Slices::enter(const Thread& thread, const Function& function, Edge /*edge*/) {
  if (thread.index >= tracks_.size()) tracks_.resize(thread.index + 1);
  const uint32_t gaps = function.role == Function::Role::kGap ? 1 : 0;
  tracks_[thread.index].open.push_back({thread.now, 0, &function, thread.depth, gaps, 1});
  gaps_ += gaps;
  latest_ = std::max(latest_, thread.now);
  if (calls_++ == next_mark_) {
    marks_.push_back(latest_);
    next_mark_ += mark_every_;
  }
}

// The pieces of one pass share a slice, unless another frame comes between them.
void Slices::enter_inlined(const Thread& thread, const Inlined& copy, Edge edge) {
  if (!passes_.enter(thread, copy, edge) && edge == Edge::kCall) {
    std::vector<Slice>& slices = tracks_[thread.index].slices;
    if (!slices.empty() && slices.back().depth == thread.depth &&
        slices.back().function == copy.function) {
      tracks_[thread.index].open.push_back(slices.back());
      slices.pop_back();
      --size_;
      return;
    }
  }
  enter(thread, *copy.function, edge);
}

void Slices::leave_inlined(const Thread& thread, const Inlined& copy, Edge edge) {
  passes_.leave(thread, copy);
  leave(thread, edge);
}

void Slices::line(const Thread& thread, const Origin& origin) { passes_.line(thread, origin); }

void Slices::leave(const Thread& thread, Edge edge) {
  passes_.leave(thread, edge);
  Track& track = tracks_[thread.index];
  Slice slice = track.open.back();
  track.open.pop_back();
  slice.end = thread.now;
  if (thread.depth == 0) track.who = thread.who;

  if (edge == Edge::kCall) {
    if (slice.function->index >= durations_.size()) durations_.resize(slice.function->index + 1);
    Durations& durations = durations_[slice.function->index];
    ++durations.count;
    durations.total += slice.end - slice.start;
    if (slice.end - slice.start > durations.longest) {
      durations.longest = slice.end - slice.start;
      durations.start_of_longest = slice.start;
    }
  }

  const size_t before = track.slices.size();
  track.slices.push_back(slice);
  track.slices.resize(add(track.slices, before, slice));
  size_ += track.slices.size() - before;
  if (size_ > most_ && !shrink_to(most_ - most_ / 3)) most_ = 2 * size_;
}

// Gaps stay apart from calls, unless they alone would take much of the room.
inline bool Slices::is_short(const Slice& slice) const {
  return slice.is_shorter_than(threshold_) && (slice.gaps == 0 || gaps_ > most_ / 8);
}

inline size_t Slices::add(std::vector<Slice>& slices, size_t size, Slice slice) const {
  return add_slice(slices.data(), size, slice, threshold_,
                   [this](const Slice& one) { return is_short(one); });
}

bool Slices::shrink_to(size_t most) {
  constexpr uint64_t kFirstThreshold = 16;
  while (size_ > most) {
    if (threshold_ > uint64_t{1} << 62) return false;
    threshold_ = std::max(2 * threshold_, kFirstThreshold);
    size_ = 0;
    for (Track& track : tracks_) {
      size_t size = 0;
      for (const Slice& slice : track.slices) size = add(track.slices, size, slice);
      track.slices.resize(size);
      if (size < track.slices.capacity() / 4) track.slices.shrink_to_fit();
      size_ += size;
    }
  }
  return true;
}

std::pair<uint64_t, uint64_t> Slices::window_of_interest() const {
  std::pair<uint64_t, uint64_t> best = {0, marks_.front()};  // an excess, and its start
  for (const Durations& durations : durations_) {
    if (durations.count < 2) continue;
    best = std::max(
        best, {durations.longest - durations.total / durations.count, durations.start_of_longest});
  }
  const size_t first = std::lower_bound(marks_.begin(), marks_.end(), best.second) - marks_.begin();
  const size_t last = first + kMarksPerBudget / 2;
  return {best.second, last < marks_.size() ? std::max(best.second, marks_[last] - 1) : latest_};
}

}  // namespace branchline::query
