#include "emulate/sink.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace branchline::emulate {
namespace {

// A frame's even bytes hold an ID or data, its odd bytes data, and its last byte a flag for each
// even byte. See the CoreSight Architecture Specification, "Trace Formatter".
class Formatter {
 public:
  void put(uint8_t id, Bytes data) {
    if (id != id_) change_id(id);
    for (const uint8_t byte : data) {
      const bool is_even = frames_.size() % 2 == 0;
      push(is_even ? byte & ~1 : byte, is_even && (byte & 1) != 0);
    }
  }

  // perf drops what it has not yet decoded of a buffer's last frame, so that one is all padding.
  std::vector<uint8_t> finish() {
    if (frames_.empty()) return {};
    const size_t end = (frames_.size() + 2 * kFrameSize - 1) / kFrameSize * kFrameSize;
    change_id(kNullId);
    while (frames_.size() < end) push(0, false);
    return std::move(frames_);
  }

 private:
  static constexpr size_t kFrameSize = 16;
  static constexpr uint8_t kNullId = 0;

  uint8_t next_flag() const { return 1 << (frames_.size() % kFrameSize / 2); }

  void push(uint8_t byte, bool flag) {
    if (flag) flags_ |= next_flag();
    frames_.push_back(byte);
    if (frames_.size() % kFrameSize == kFrameSize - 1) frames_.push_back(std::exchange(flags_, 0));
  }

  // At an odd place the ID goes before the old source's last byte, with a flag that says so.
  void change_id(uint8_t id) {
    id_ = id;
    if (frames_.size() % 2 == 0) return push(id << 1 | 1, false);
    const uint8_t last = frames_.back() | ((flags_ & next_flag()) != 0 ? 1 : 0);
    frames_.pop_back();
    push(id << 1 | 1, true);
    push(last, false);
  }

  std::vector<uint8_t> frames_;
  uint8_t flags_ = 0;
  uint8_t id_ = kNullId;
};

}  // namespace

void Sink::add(uint8_t trace_id, uint64_t time, Bytes trace) {
  if (trace.empty()) return;
  pieces_.push_back({time, bytes_.size(), static_cast<uint32_t>(trace.size()), trace_id});
  bytes_.insert(bytes_.end(), trace.begin(), trace.end());
}

void Sink::absorb(Sink& other) {
  const Sink moved = std::exchange(other, {});
  for (const Piece& piece : moved.pieces_) {
    add(piece.trace_id, piece.time, Bytes(moved.bytes_).subspan(piece.offset, piece.size));
  }
}

std::vector<uint8_t> Sink::take() {
  std::sort(pieces_.begin(), pieces_.end(), [](const Piece& a, const Piece& b) {
    return std::tie(a.time, a.offset) < std::tie(b.time, b.offset);
  });
  Formatter formatter;
  for (const Piece& piece : pieces_) {
    formatter.put(piece.trace_id, Bytes(bytes_).subspan(piece.offset, piece.size));
  }
  pieces_.clear();
  bytes_.clear();
  return formatter.finish();
}

}  // namespace branchline::emulate
