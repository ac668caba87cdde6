#include "formats/coresight/etm/frames.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace branchline::formats::coresight::etm {
namespace {

// These compile to SSE2 and to NEON.
using Pairs = uint16_t __attribute__((vector_size(kFrameSize)));
using Halves = uint64_t __attribute__((vector_size(kFrameSize)));

constexpr size_t kDataSize = kFrameSize - 1;
constexpr Pairs kFlagOfPair = {1, 2, 4, 8, 16, 32, 64, 128};
constexpr uint64_t kTwoSyncWords = 0x7fffffff7fffffff;

bool is_barrier(const uint8_t* frame) {
  return load<uint64_t>(frame) == kTwoSyncWords && load<uint64_t>(frame + 8) == kTwoSyncWords;
}

// A bit for each even byte.
uint8_t places_of_ids(Pairs pairs) {
  constexpr uint64_t kAddsUpPairs = 0x0001000100010001;
  const auto places = std::bit_cast<Halves>((pairs & 1) * kFlagOfPair);
  return (places[0] | places[1]) * kAddsUpPairs >> 48;
}

// 1 if the byte after an ID is still the old source's.
size_t delay_of(const uint8_t* frame, size_t pair) {
  return (frame[kDataSize] & 0x7fU) >> pair & 1;
}

}  // namespace

// The IDs of eight frames are taken in one loop, whose end is then seldom mispredicted.
FrameCount count_frames(Bytes frames, unsigned first_id) {
  constexpr size_t kInWord = sizeof(uint64_t);
  const size_t most = std::min(frames.size() / kFrameSize, kMostFrames);
  std::array<uint8_t, kMostFrames> id_places{};
  size_t count = 0;
  for (; count < most && !is_barrier(&frames[count * kFrameSize]); ++count) {
    id_places[count] = places_of_ids(load<Pairs>(&frames[count * kFrameSize]));
  }
  FrameCount found{count, count != most};
  unsigned id = first_id;
  size_t start = 0;  // of that source's run, among the bytes that are not flags
  for (size_t first = 0; first < count; first += kInWord) {
    for (auto places = load<uint64_t>(&id_places[first]); places != 0; places &= places - 1) {
      const size_t bit = std::countr_zero(places);
      const size_t number = first + bit / 8;
      const size_t pair = bit % 8;
      const uint8_t* frame = frames.data() + number * kFrameSize;
      const size_t end = number * kDataSize + 2 * pair + delay_of(frame, pair);
      found.sizes[id] += end - start;
      start = end + 1;
      id = frame[2 * pair] >> 1;
    }
  }
  found.sizes[id] += count * kDataSize - start;
  found.id = id;
  return found;
}

// The first loop puts the low bits back. The second copies each run of data with one whole vector,
// whose excess the next run overwrites.
void split_frames(Bytes frames, unsigned first_id, std::array<uint8_t*, kTraceIdCount>& ends) {
  const size_t count = frames.size() / kFrameSize;
  std::array<uint8_t, (kMostFrames + 1) * kFrameSize> restored;
  std::array<uint8_t, kMostFrames> id_places;
  for (size_t i = 0; i < count; ++i) {
    const uint8_t* frame = frames.data() + i * kFrameSize;
    const auto pairs = load<Pairs>(frame);
    const uint16_t flags = frame[kDataSize];
    const Pairs data = pairs | (std::bit_cast<Pairs>((kFlagOfPair & flags) != 0) & 1);
    std::memcpy(&restored[i * kFrameSize], &data, kFrameSize);
    id_places[i] = places_of_ids(pairs);
  }
  unsigned id = first_id;
  uint8_t* out = ends[id];
  for (size_t i = 0; i < count; ++i) {
    const uint8_t* frame = &restored[i * kFrameSize];
    size_t start = 0;
    for (unsigned places = id_places[i]; places != 0; places &= places - 1) {
      const size_t pair = std::countr_zero(places);
      const size_t place = 2 * pair;
      const size_t delayed = delay_of(frames.data() + i * kFrameSize, pair);
      std::memcpy(out, frame + start, kFrameSize);
      out += place - start;
      *out = frame[place + 1];
      ends[id] = out + delayed;
      id = frame[place] >> 1;
      out = ends[id];
      start = place + 1 + delayed;
    }
    std::memcpy(out, frame + start, kFrameSize);
    out += kDataSize - start;
  }
  ends[id] = out;
}

}  // namespace branchline::formats::coresight::etm
