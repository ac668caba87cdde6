#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "code/block.h"

namespace branchline::trace {

struct Step;

// Straight code from the start of `first` to the end of `last`, and the taken branch from there.
struct Leg {
  const code::Block* first;
  const code::Block* last;
  const code::Block* target;
  bool after_return;  // how `first` was reached
};

// How often one of a LegAtlas's ways was taken.
struct Hits {
  uint32_t way;
  uint32_t count;
};

// A decoder may know short ways through the code by number, and write those in place of steps. Its
// atlases spell them out, for the few that a consumer looks at. They last as long as the decoder.

class TrailAtlas {
 public:
  virtual ~TrailAtlas() = default;

  // Appends a step for each block of a trail, whose words mean what the decoder likes.
  // Safe to call from any thread.
  virtual void unfold(std::span<const uint64_t> ways, uint64_t time,
                      std::vector<Step>& steps) const = 0;
  // A shorter trail that ends alike and still has the last `count` taken branches, if one is known.
  virtual std::span<const uint64_t> tail(std::span<const uint64_t> ways, size_t /*count*/) const {
    return ways;
  }
};

class LegAtlas {
 public:
  virtual ~LegAtlas() = default;

  // Only once decoding has ended.
  virtual void for_each_leg(uint32_t way, const std::function<void(const Leg&)>& visit) const = 0;
};

}  // namespace branchline::trace
