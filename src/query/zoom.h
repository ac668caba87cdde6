#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "query/calls/long_calls.h"
#include "query/calls/walk.h"

namespace branchline::query {

// The calls of any part of a recording, as fine as a screen can show them. The long ones come from
// the index, and the trace is decoded only for those between them.
//
// The const members may be used by any thread at any time; the others by one at a time.
class Zoom {
 public:
  // Times are those of Thread::now, with both ends included.
  struct View {
    uint64_t start;
    uint64_t end;
    uint64_t resolution;  // what is shorter is merged
    size_t first_track;
    size_t tracks;
  };
  // For each of a view's tracks. Those of one depth are in order.
  using Picture = std::vector<std::vector<calls::Slice>>;

  struct Call {
    size_t track;
    calls::Slice slice;
  };

  // Builds the index if there is none.
  explicit Zoom(Session& session);

  calls::Clock clock() const { return walk_.clock(); }
  // Some have no slices, since their threads never ran.
  const std::vector<calls::LongCalls::Track>& tracks() const { return long_calls_.tracks(); }
  const engine::Gaps& gaps() const { return walk_.index().gaps; }
  uint64_t start() const { return start_; }
  uint64_t end() const { return end_; }
  // By their numbers in the index, with null for those that did not run.
  const std::vector<const calls::Function*>& functions() const { return functions_; }

  // Whether outline() is about as good as detail().
  bool is_outline_enough(const View& view) const;
  // Whether detail() decodes only a small part of the trace.
  bool is_detail_near(const View& view) const;
  Picture outline(const View& view) const;
  Picture detail(const View& view);

  // The nearest call of a function. Calls are in order of their start, track and depth.
  enum class Direction : uint8_t { kBefore, kAfter, kFrom };
  std::optional<Call> find_call(size_t function, const Call& from, Direction direction);

 private:
  std::pair<size_t, size_t> stretches_for(uint64_t start, uint64_t end) const;
  Picture draw(const View& view, const calls::LongCalls* decoded) const;
  Picture draw_to_fit(View view, const calls::LongCalls* decoded) const;

  const input::TraceSource* trace_;
  calls::Walk walk_;
  calls::LongCalls long_calls_{{}};
  std::vector<const calls::Function*> functions_;
  uint64_t start_ = UINT64_MAX;
  uint64_t end_ = 0;
};

}  // namespace branchline::query
