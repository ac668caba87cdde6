#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/bytes.h"
#include "history/history.h"

namespace branchline::trace {

struct ThreadId {
  int32_t pid = -1;
  int32_t tid = -1;
};

// One buffer of trace, left in place in the recording. It is never empty.
struct Span {
  Bytes bytes;
  uint64_t offset = 0;     // the bytes in the stream before it
  uint64_t reference = 0;  // a hardware time from just after it was written
  uint64_t epoch = 0;      // the same as the previous span's if it continues that one
  // For trace without times: whose it is, and the moment whose maps it is decoded with.
  ThreadId owner = {};
  history::Moment moment = 0;
  // For a stream that changes CPU, or whose CPUs differ: which one, and which of the protocol's
  // trace units.
  int32_t cpu = -1;
  uint32_t unit = 0;
};

struct Position {
  size_t span = 0;
  size_t offset = 0;

  auto operator<=>(const Position&) const = default;
};

// From `time` on, the stream is that thread's.
struct Switch {
  uint64_t time;
  ThreadId thread;
  // The record comes a little early. A decoder that sees the kernel switch may wait for that, but
  // only until the next entry.
  bool is_early = false;
  int32_t cpu = -1;  // in a thread's own stream: where it runs from then on
};

class SwitchPages;

// All trace of one CPU or one thread.
struct Stream {
  std::vector<Span> spans;
  uint32_t ring = 0;  // its buffer's number, which breaks ties between streams
  int32_t cpu = -1;
  ThreadId first_thread;
  std::vector<Switch> switches;                     // by time
  std::shared_ptr<const SwitchPages> switch_pages;  // in their place; see SwitchReader

  Position end() const { return {spans.size(), 0}; }
  uint64_t size() const {
    return spans.empty() ? 0 : spans.back().offset + spans.back().bytes.size();
  }
  uint64_t offset_of(Position at) const {
    return at.span < spans.size() ? spans[at.span].offset + at.offset : size();
  }
  // end() for an offset that is past the last byte.
  Position position_of(uint64_t offset) const;
};

}  // namespace branchline::trace
