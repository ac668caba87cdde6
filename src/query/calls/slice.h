#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "query/calls/functions.h"

namespace branchline::query::calls {

// One call on a timeline, or several that are too short to show.
struct Slice {
  uint64_t start;
  uint64_t end;
  const Function* function;  // null for several that were merged
  uint32_t depth;
  uint32_t gaps;   // among `calls`
  uint64_t calls;  // how many slices it stands for, itself included

  std::string name() const;
  bool is_shorter_than(uint64_t threshold) const {
    return function == nullptr || end - start < threshold;
  }
};

// Adds a slice after the first `size`, each of which comes after those within it. A short one takes
// those in, and joins a short neighbour that is nearer than `threshold`. There must be room for it.
// Returns the new size.
inline size_t add_slice(Slice* slices, size_t size, Slice slice, uint64_t threshold,
                        const auto& is_short) {
  if (is_short(slice)) {
    for (; size != 0 && slices[size - 1].depth > slice.depth; --size) {
      slice.calls += slices[size - 1].calls;
    }
    if (size != 0) {
      Slice& last = slices[size - 1];
      if (last.depth == slice.depth && is_short(last) && slice.start - last.end < threshold) {
        last = {last.start,
                slice.end,
                nullptr,
                last.depth,
                last.gaps + slice.gaps,
                last.calls + slice.calls};
        return size;
      }
    }
  }
  slices[size] = slice;
  return size + 1;
}

inline size_t add_slice(Slice* slices, size_t size, const Slice& slice, uint64_t threshold) {
  return add_slice(slices, size, slice, threshold,
                   [threshold](const Slice& one) { return one.is_shorter_than(threshold); });
}

}  // namespace branchline::query::calls
