#include "formats/coresight/etm/frames.h"

#include <algorithm>
#include <bit>

namespace branchline::formats::coresight::etm {
namespace {

// These compile to SSE2 and to NEON.
using Pairs = uint16_t __attribute__((vector_size(kFrameSize)));
using Halves = uint64_t __attribute__((vector_size(kFrameSize)));

constexpr size_t kDataSize = kFrameSize - 1;
constexpr Pairs kFlagOfPair = {1, 2, 4, 8, 16, 32, 64, 128};
constexpr uint64_t kTwoSyncWords = 0x7fffffff7fffffff;

}  // namespace

Deformatter::Deformatter()
    : buffers_(std::make_unique_for_overwrite<uint8_t[]>(kTraceIdCount * kBufferSize)) {}

Deformatter::Progress Deformatter::split(Bytes frames) {
  for (unsigned id = 0; id < kTraceIdCount; ++id) ends_[id] = buffer(id);
  const size_t most = std::min(frames.size() / kFrameSize, kMostFrames);
  const size_t count = restore(frames.data(), most);
  distribute(frames.data(), count);
  if (count == most) return {count * kFrameSize, false};
  restart();
  return {(count + 1) * kFrameSize, true};
}

// Puts the low bits back and finds the IDs, a frame at a time. Stops before a barrier.
size_t Deformatter::restore(const uint8_t* frames, size_t count) {
  constexpr uint64_t kAddsUpPairs = 0x0001000100010001;
  for (size_t i = 0; i < count; ++i) {
    const uint8_t* frame = frames + i * kFrameSize;
    if (load<uint64_t>(frame) == kTwoSyncWords && load<uint64_t>(frame + 8) == kTwoSyncWords) {
      return i;
    }
    const auto pairs = load<Pairs>(frame);
    const uint16_t flags = frame[kDataSize];
    const Pairs restored = pairs | (std::bit_cast<Pairs>((kFlagOfPair & flags) != 0) & 1);
    std::memcpy(&restored_[i * kFrameSize], &restored, kFrameSize);
    const auto places = std::bit_cast<Halves>((pairs & 1) * kFlagOfPair);
    id_places_[i] = (places[0] | places[1]) * kAddsUpPairs >> 48;
  }
  return count;
}

// Each run of data is copied with one whole vector, whose excess the next run overwrites.
void Deformatter::distribute(const uint8_t* frames, size_t count) {
  unsigned id = id_;
  uint8_t* out = ends_[id];
  for (size_t i = 0; i < count; ++i) {
    const uint8_t* frame = &restored_[i * kFrameSize];
    size_t start = 0;
    for (unsigned places = id_places_[i]; places != 0; places &= places - 1) {
      const size_t pair = std::countr_zero(places);
      const size_t place = 2 * pair;
      const size_t delayed = (frames[i * kFrameSize + kDataSize] & 0x7fU) >> pair & 1;
      std::memcpy(out, frame + start, kFrameSize);
      out += place - start;
      *out = frame[place + 1];
      ends_[id] = out + delayed;
      id = frame[place] >> 1;
      out = ends_[id];
      start = place + 1 + delayed;
    }
    std::memcpy(out, frame + start, kFrameSize);
    out += kDataSize - start;
  }
  ends_[id] = out;
  id_ = id;
}

}  // namespace branchline::formats::coresight::etm
