#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "base/huge_pages.h"
#include "base/prefetch.h"
#include "output/profile/target.h"

namespace branchline::output::profile {

// An offset that is in another file, or unknown.
constexpr uint64_t kOutside = (uint64_t{1} << 56) - 1;

// Straight code from `start` to `from`, and the taken branch from there to `to`. One lookup for
// each branch thus counts both a range and a branch.
struct Leg {
  static constexpr uint8_t kAfterReturn = 1;   // `start` was reached by a return, or from elsewhere
  static constexpr uint8_t kCutShort = 2;      // the instruction at `from` has yet to run
  static constexpr uint8_t kInterruption = 4;  // not the program's own branch, or the way back

  uint64_t start;
  uint64_t from;
  uint64_t to : 56;
  uint64_t marks : 8;

  bool operator==(const Leg&) const = default;
};

// How often each leg ran.
class LegTable {
 public:
  struct Entry {
    Leg leg;
    uint64_t count;  // 0 in a free slot
  };

  void add(const Leg& leg, uint64_t count = 1) {
    for (size_t at = first_slot(leg);; at = (at + 1) & (slots_.size() - 1)) {
      Entry& entry = slots_[at];
      if (entry.count == 0) [[unlikely]]
        return insert(entry, {leg, count});
      if (entry.leg == leg) [[likely]] {
        entry.count += count;
        return;
      }
    }
  }
  void expect(const Leg& leg) const { prefetch(&slots_[first_slot(leg)]); }
  void add(const LegTable& other);
  void reserve(size_t entries);

  size_t size() const { return used_; }
  bool empty() const { return used_ == 0; }
  std::span<const Entry> slots() const { return slots_; }

 private:
  static constexpr int kFirstBits = 10;

  size_t first_slot(const Leg& leg) const {
    return (leg.start + (leg.from << 20) + (uint64_t{leg.to} << 40)) * 0x9e3779b97f4a7c15 >> shift_;
  }
  void insert(Entry& slot, const Entry& entry);

  std::pmr::vector<Entry> slots_{size_t{1} << kFirstBits, huge_pages()};
  int shift_ = 64 - kFirstBits;
  size_t used_ = 0;
};

// Two offsets and how often control went from one to the other. Lists of them are sorted.
struct Edge {
  uint64_t from;
  uint64_t to;
  uint64_t count;
};

// Sorts the edges, and adds up those that are alike.
std::vector<Edge> merged(std::vector<Edge> edges);

// The taken branches. One of their ends may be kOutside.
std::vector<Edge> branches_of(const LegTable& legs);
// The runs of instructions without a taken branch, from the first instruction to the last.
std::vector<Edge> ranges_of(const LegTable& legs, const Target& target);

// How often each instruction ran.
class InstructionCounts {
 public:
  explicit InstructionCounts(const std::vector<Edge>& ranges);

  uint64_t at(uint64_t offset) const;
  // The offset and the count of each one that ran, by offset.
  std::vector<std::pair<uint64_t, uint64_t>> all(const Target& target) const;

 private:
  std::vector<std::pair<uint64_t, uint64_t>> levels_;  // a count holds up to the next offset
};

// The count of a branch instruction, over all its targets.
uint64_t times_taken(const std::vector<Edge>& branches, uint64_t from);

}  // namespace branchline::output::profile
