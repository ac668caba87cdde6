#include "index/index.h"

#include <algorithm>

#include "index/packing.h"

namespace branchline::perfdata {

static void fields(auto& io, Bookmark& one) {
  io(one.begin, one.end, one.after_time, one.released, one.delivered, one.round_limit, one.at_end);
}

}  // namespace branchline::perfdata

namespace branchline::engine {

static void fields(auto& io, Cut::Head& head) {
  Restart& restart = head.restart;
  io(restart.sync, restart.begin, restart.carried, restart.epoch, head.time);
}

static void fields(auto& io, Cut& cut) {
  io(cut.time, cut.heads, cut.running, cut.bookmark, cut.moment, cut.nanoseconds,
     cut.has_more_records);
}

static void fields(auto& io, Gaps& gaps) {
  io(gaps.errors, gaps.overflows, gaps.in_guests, gaps.breaks, gaps.bytes, gaps.guest_bytes,
     gaps.endless_loops);
}

}  // namespace branchline::engine

namespace branchline::index {

static void fields(auto& io, Index& index) {
  io(index.checkpoints, index.entered, index.functions, index.hindsight, index.long_calls,
     index.is_reordered, index.gaps, index.files);
}

Checkpoint::Checkpoint(const engine::Cut& cut) : time_(cut.time), cut_(pack(cut)) {}

engine::Cut Checkpoint::cut() const {
  engine::Cut cut;
  Unpacker{cut_}(cut);
  return cut;
}

size_t Checkpoint::size() const {
  size_t size = cut_.size() + state.size();
  for (const auto& [key, bytes] : parts) size += sizeof key + bytes.size();
  return size;
}

NumberSet::NumberSet(std::vector<uint32_t> numbers) {
  std::ranges::sort(numbers);
  Packer packer;
  uint32_t last = 0;
  for (const uint32_t number : numbers) packer(number - std::exchange(last, number));
  gaps_ = packer.take();
}

bool NumberSet::has_any(const std::vector<bool>& marked) const {
  uint64_t number = 0;
  for (const char *at = gaps_.data(), *end = at + gaps_.size(); at != end;) {
    number += protozero::decode_varint(&at, end);
    if (marked[number]) return true;
  }
  return false;
}

void NumberSet::mark_in(std::vector<bool>& marked) const {
  uint64_t number = 0;
  for (const char *at = gaps_.data(), *end = at + gaps_.size(); at != end;) {
    marked[number += protozero::decode_varint(&at, end)] = true;
  }
}

size_t Index::checkpoints_until(uint64_t time) const {
  return std::ranges::upper_bound(checkpoints, time, {}, &Checkpoint::time) - checkpoints.begin();
}

std::string Index::pack() const { return index::pack(*this); }

Index Index::unpack(std::string_view bytes) {
  Index index;
  Unpacker{bytes}(index);
  return index;
}

}  // namespace branchline::index
