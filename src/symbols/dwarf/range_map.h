#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace branchline::symbols::dwarf {

struct Range {
  uint64_t start;
  uint64_t end;
  size_t owner = 0;
};

// Says whose an address is.
class RangeMap {
 public:
  RangeMap() = default;
  // Where ranges overlap, the one that comes first wins.
  explicit RangeMap(const std::vector<Range>& ranges);

  // Null if it is nobody's.
  const Range* find(uint64_t address) const;
  // The range at an address and those after it, by address.
  std::span<const Range> from(uint64_t address) const;

 private:
  std::vector<Range> ranges_;
};

}  // namespace branchline::symbols::dwarf
