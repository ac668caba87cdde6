#pragma once

// Each unit's trace without frames. Whoever reads a part of it splits the frames that hold it.
//
// A span stands for a piece, and has that piece's number as its `unit`. If the piece came in
// frames, the span's `bytes` have its size but lie in the frames. So they are read only from here.

#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

#include "base/zeroed_array.h"
#include "formats/coresight/etm/frames.h"
#include "formats/coresight/etm/packet.h"
#include "trace/stream.h"

namespace branchline::formats::coresight::etm {

// Gives back the pages of frames that have been read. That stops every core for a moment, so it is
// done only each few megabytes.
class FrameReleaser {
 public:
  explicit FrameReleaser(std::function<void(Bytes)> release) : release_(std::move(release)) {}

  void add(Bytes done);

 private:
  std::function<void(Bytes)> release_;
  std::vector<Bytes> ranges_;
};

// Safe to use from any thread.
class SplitTrace {
 public:
  // Any packet that starts this far from the end of what was read is whole.
  static constexpr size_t kMargin = 64;

  // Frames that are split together. The data of each wanted trace ID then lies at its offset.
  struct Slice {
    struct Source {
      uint8_t id;
      uint16_t offset;
    };

    Bytes frames;
    uint8_t first_id = 0;
    std::vector<Source> sources;
  };

  struct Piece {
    struct Part {
      uint64_t end;  // in the piece
      uint32_t slice;
      uint16_t offset;
      uint16_t size;
    };

    uint32_t unit;
    std::vector<Part> parts;  // none if it came without frames
  };

  SplitTrace(std::vector<Unit> units, std::vector<Slice> slices, std::vector<Piece> pieces,
             std::function<void(Bytes)> release);

  const std::vector<Unit>& units() const { return units_; }
  const Unit& unit_of(const trace::Span& span) const { return units_[pieces_[span.unit].unit]; }

  // As many bytes from `from` on as fit in `room`, where they may be put.
  Bytes read(const trace::Span& span, size_t from, std::span<uint8_t> room) const;
  // The offset of the first sync packet that starts in [from, end), or else `end`.
  size_t find_sync(const trace::Span& span, size_t from, size_t end) const;
  Lookahead next_timestamp(const trace::Span& span, size_t from, Compression compression) const;

 private:
  // Units that share a sink are decoded at about the same time, so the latest slices are kept.
  struct Slot {
    std::mutex mutex;
    const Slice* slice = nullptr;
  };

  static constexpr size_t kMostSlots = 2048;
  static constexpr size_t kSlotSize = kMostFrames * kFrameSize + kTraceIdCount * kSplitExcess;

  void copy(const Piece::Part& part, size_t skipped, std::span<uint8_t> out) const;

  std::vector<Unit> units_;
  std::vector<Slice> slices_;
  std::vector<Piece> pieces_;
  mutable std::vector<Slot> slots_;
  ZeroedArray<uint8_t> slot_bytes_;
  mutable std::mutex releaser_mutex_;
  mutable FrameReleaser releaser_;
};

}  // namespace branchline::formats::coresight::etm
