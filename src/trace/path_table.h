#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "trace/block.h"

namespace branchline::trace {

struct Step;

// Takes the two parts of each branch range: straight code, and the taken branch at its end.
class BranchRangeSink {
 public:
  virtual ~BranchRangeSink() = default;

  // From the start of `first`, which a return may have led to, to the end of `last`.
  virtual void add_range(const Block& first, const Block& last, bool after_return,
                         uint64_t count) = 0;
  virtual void add_branch(const Block& source, const Block& target, uint64_t count) = 0;
};

// How often one of a PathTable's paths was taken.
struct Hits {
  uint32_t path;
  uint32_t count;
};

// A decoder may know short paths through the code by number, and write those in place of steps. Its
// tables spell them out, for the few that a consumer looks at. They last as long as the decoder.

class TrailTable {
 public:
  virtual ~TrailTable() = default;

  // Appends a step for each block of a trail, whose words mean what the decoder likes.
  // Safe to call from any thread.
  virtual void unfold(std::span<const uint64_t> paths, uint64_t time,
                      std::vector<Step>& steps) const = 0;
  // A shorter trail that ends alike and still has the last `count` taken branches, if one is known.
  virtual std::span<const uint64_t> tail(std::span<const uint64_t> paths, size_t /*count*/) const {
    return paths;
  }
};

// Each word of its trails is one path, and the last only tells where the one before it led. The
// lower half of a word numbers the path's blocks, so what follows from those can be remembered.
class NumberedTrailTable : public TrailTable {
 public:
  static constexpr size_t kMostPaths = size_t{1} << 21;

  // By the upper half of a word: what to add to its blocks' offsets to get their addresses.
  virtual const uint64_t* biases() const = 0;
  virtual uint64_t start_of(uint64_t word) const = 0;  // as an address
};

class PathTable {
 public:
  virtual ~PathTable() = default;

  // `totals` has a count for each way from `first` on. Only once decoding has ended, but then from
  // any thread.
  virtual void spell_out(size_t first, std::span<const uint64_t> totals,
                         BranchRangeSink& sink) const = 0;
};

}  // namespace branchline::trace
