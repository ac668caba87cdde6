#pragma once

// Splits a sink's 16-byte frames by trace ID.
//
// An even byte with its low bit set is a new ID. Any other is data, whose real low bit is among
// the flags in the frame's last byte. For an ID, the flag says that the next byte is still the old
// source's. See the CoreSight Architecture Specification, "Trace Formatter".

#include <array>
#include <cstdint>
#include <memory>

#include "base/bytes.h"

namespace branchline::formats::coresight::etm {

constexpr size_t kFrameSize = 16;
constexpr unsigned kTraceIdCount = 128;

// The other IDs mark padding, triggers and flushes, or are reserved.
constexpr bool names_a_source(unsigned trace_id) { return trace_id >= 1 && trace_id < 0x70; }

class Deformatter {
 public:
  Deformatter();

  // Data belongs to no source until the next ID.
  void restart() { id_ = 0; }

  struct Progress {
    size_t size;
    bool at_barrier;  // the driver's mark where trace was lost; all sources start afresh
  };
  // Splits as many whole frames as stay in the cache, and stops after a barrier.
  Progress split(Bytes frames);
  // What the last call found.
  Bytes data_of(unsigned trace_id) const { return {buffer(trace_id), ends_[trace_id]}; }

 private:
  static constexpr size_t kMostFrames = 2048;
  // One more cache line than is needed, so that the buffers do not compete for the same sets.
  static constexpr size_t kBufferSize = kMostFrames * kFrameSize + 64;

  uint8_t* buffer(unsigned trace_id) const { return &buffers_[trace_id * kBufferSize]; }
  size_t restore(const uint8_t* frames, size_t count);
  void distribute(const uint8_t* frames, size_t count);

  std::unique_ptr<uint8_t[]> buffers_;
  std::array<uint8_t*, kTraceIdCount> ends_{};
  std::array<uint8_t, (kMostFrames + 1) * kFrameSize> restored_{};
  std::array<uint8_t, kMostFrames> id_places_{};  // a bit for each even byte of a frame
  unsigned id_ = 0;
};

}  // namespace branchline::formats::coresight::etm
