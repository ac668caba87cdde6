#pragma once

// Splits a sink's 16-byte frames by trace ID.
//
// An even byte with its low bit set is a new ID. Any other is data, whose real low bit is among
// the flags in the frame's last byte. For an ID, the flag says that the next byte is still the old
// source's. See the CoreSight Architecture Specification, "Trace Formatter".

#include <array>
#include <cstdint>

#include "base/bytes.h"

namespace branchline::formats::coresight::etm {

constexpr size_t kFrameSize = 16;
constexpr unsigned kTraceIdCount = 128;

// The other IDs mark padding, triggers and flushes, or are reserved.
constexpr bool names_a_source(unsigned trace_id) { return trace_id >= 1 && trace_id < 0x70; }

// As many as stay in the cache.
constexpr size_t kMostFrames = 1024;

struct FrameCount {
  size_t frames = 0;
  bool at_barrier = false;  // the driver's mark where trace was lost; all sources start afresh
  unsigned id = 0;          // of the source that the next data belongs to; 0 for none
  std::array<uint16_t, kTraceIdCount> sizes{};  // of each source's data
};

// Counts up to kMostFrames whole frames, and stops before a barrier.
FrameCount count_frames(Bytes frames, unsigned first_id);

// The bytes after a source's data that splitting may overwrite.
constexpr size_t kSplitExcess = kFrameSize;

// Takes frames that were counted together, and writes each source's data to its entry of `ends`.
void split_frames(Bytes frames, unsigned first_id, std::array<uint8_t*, kTraceIdCount>& ends);

}  // namespace branchline::formats::coresight::etm
