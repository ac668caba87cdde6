#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "trace/block.h"

namespace branchline::trace {

struct Step;

// Takes the two parts of each leg: straight code, and the taken branch at its end.
class LegSink {
 public:
  virtual ~LegSink() = default;

  // From the start of `first`, which a return may have led to, to the end of `last`.
  virtual void add_range(const Block& first, const Block& last, bool after_return,
                         uint64_t count) = 0;
  virtual void add_branch(const Block& source, const Block& target, uint64_t count) = 0;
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

  // `totals` has a count for each way from `first` on. Only once decoding has ended, but then from
  // any thread.
  virtual void spell_out(size_t first, std::span<const uint64_t> totals, LegSink& sink) const = 0;
};

}  // namespace branchline::trace
