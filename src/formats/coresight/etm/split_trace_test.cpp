#include "formats/coresight/etm/split_trace.h"

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <vector>

#include "formats/coresight/pieces.h"

namespace branchline::formats::coresight {
namespace {

using Data = std::map<unsigned, std::vector<uint8_t>>;  // by trace ID

// A byte at a time, as the specification describes it.
void split_plainly(Bytes frames, Data& data) {
  unsigned id = 0;
  for (; !frames.empty(); frames = frames.subspan(etm::kFrameSize)) {
    for (size_t pair = 0; pair < 8; ++pair) {
      const uint8_t even = frames[2 * pair];
      const uint8_t flag = frames[15] >> pair & 1;
      const unsigned old_id = id;
      if ((even & 1) != 0) {
        id = even >> 1;
      } else {
        data[id].push_back(even | flag);
      }
      if (pair != 7) data[flag != 0 ? old_id : id].push_back(frames[2 * pair + 1]);
    }
  }
}

// There are more slices than slots, so some have to be split again.
TEST(SplitTrace, ReadsEachSourceInAnyOrder) {
  constexpr unsigned kUnits = 3;
  std::mt19937 random(1);
  std::vector<uint8_t> frames(200'000);
  for (size_t i = 0; i < frames.size(); ++i) {
    const bool is_id = i % 2 == 0 && random() % 6 == 0;
    frames[i] = is_id ? random() % (kUnits + 2) << 1 | 1 : random() & (i % 2 == 0 ? 0xfe : 0xff);
  }
  CoreSight input{.sinks = {{0, 1, 2}}, .release = [](Bytes) {}};
  for (uint8_t id = 1; id <= kUnits; ++id) input.units.push_back({.trace_id = id});
  Data expected;
  for (Bytes rest = frames; !rest.empty();) {
    const size_t size = input.fragments.size() < 3000 ? 2 * etm::kFrameSize : rest.size();
    split_plainly(input.fragments.emplace_back(CoreSight::Fragment{rest.first(size)}).bytes,
                  expected);
    rest = rest.subspan(size);
  }

  Warnings warnings;
  const Pieces pieces = find_pieces(input, 1, warnings);
  for (uint32_t unit = 0; unit < kUnits; ++unit) {
    std::vector<uint8_t> data;
    for (uint32_t number = 0; number < pieces.list.size(); ++number) {
      if (pieces.list[number].unit != unit) continue;
      const trace::Span span{.bytes = pieces.list[number].bytes, .unit = number};
      for (size_t at = 0; at < span.bytes.size();) {
        std::vector<uint8_t> room(1 + random() % 9000);
        const Bytes bytes = pieces.trace->read(span, at, room);
        data.insert(data.end(), bytes.begin(), bytes.end());
        at += bytes.size();
      }
    }
    EXPECT_EQ(data, expected[unit + 1]);
  }
}

}  // namespace
}  // namespace branchline::formats::coresight
