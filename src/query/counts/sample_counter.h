#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "engine/pipeline.h"
#include "query/counts/tally.h"

namespace branchline::query::counts {

// A change of flow that a sample tells of, by address. An end that is not known is 0.
struct SampledBranch {
  uint64_t from = 0;
  uint64_t to = 0;
  bool is_counted = false;  // it is the program's own taken branch
  bool interrupts = false;  // the instruction at `from` has yet to run, unless it is a system call
  bool is_mispredicted = false;
  bool is_lone = false;    // no sample tells of the ranges around it
  bool is_unseen = false;  // only its target is known, and it may be of any kind
};

// How the instruction at an offset ends its block; kInvalid where the code is not at hand.
isa::Exit exit_at(const symbols::Image& image, uint64_t offset);

// One worker's counts of sampled branches.
class SampleCounter {
 public:
  SampleCounter(Session& session, const BranchQuery& query)
      : tally_(session, query), session_(session), with_departures_(query.with_departures) {}

  void use(const history::Memory& memory) {
    tally_.places.use(memory);
    version_ = memory.version;
  }

  // Counts a branch, and the range from its target up to the next branch.
  void add(const SampledBranch& branch, const SampledBranch& next) {
    const unsigned marks = (branch.is_counted ? kCounted : 0) | (branch.is_lone ? kLone : 0) |
                           (branch.is_mispredicted ? kMispredicted : 0) |
                           (branch.is_unseen ? kUnseen : 0) | (next.interrupts ? kInterrupted : 0);
    count({branch.from, branch.to, next.from, version_ << kMarkBits | marks});
  }
  void add_not_taken(uint64_t address) {
    count({address, address, 0, version_ << kMarkBits | kNotTaken});
  }

  bool has_counts() const { return !recent_.empty(); }
  void fill_tally();
  Tally& tally() { return tally_; }

 private:
  enum Mark : uint8_t {
    kCounted = 1,
    kMispredicted = 2,
    kLone = 4,
    kNotTaken = 8,
    kInterrupted = 16,
    kUnseen = 32,
  };

  static constexpr int kMarkBits = 8;
  static constexpr int kRecentBits = 12;

  // By address. Most samples repeat recent ones, and so need no look at the maps.
  struct Seen {
    uint64_t from = 0;
    uint64_t to = 0;
    uint64_t end = 0;
    uint64_t memory_and_marks = ~uint64_t{0};
  };
  struct Recent {
    Seen seen;
    uint64_t count = 0;
  };
  // What a Recent counts for.
  struct Placed {
    BranchRange triple{kOutside, kOutside};
    const symbols::Image* callee = nullptr;  // if it departs
    uint64_t callee_offset = 0;
  };

  void count(const Seen& seen) {
    const size_t slot = (seen.from + (seen.to << 20) + (seen.end << 40) + seen.memory_and_marks) *
                            0x9e3779b97f4a7c15 >>
                        (64 - kRecentBits);
    if (recent_.empty()) [[unlikely]]
      return replace(slot, seen);
    const Seen& known = recent_[slot].seen;
    if (((known.from ^ seen.from) | (known.to ^ seen.to) | (known.end ^ seen.end) |
         (known.memory_and_marks ^ seen.memory_and_marks)) != 0) [[unlikely]] {
      return replace(slot, seen);
    }
    ++recent_[slot].count;
  }
  void replace(size_t slot, const Seen& seen);
  void flush(size_t slot);
  void tally_range(uint64_t source, const Edge& range, uint8_t own_marks);

  Tally tally_;
  Session& session_;
  bool with_departures_;
  uint64_t version_ = 0;  // of the memory
  std::vector<Recent> recent_;
  std::vector<Placed> placed_;
  // A branch's source and target, and the end of the range that follows. Whether a return began a
  // range is thus looked up once, and not for each sample.
  BranchRangeTable triples_;
  BranchRangeTable departures_;  // a source, an offset, and the index of the file that has it
};

// Runs `take` on each window of the plan, with its worker's counter, and adds the counters up.
Branches count_samples(Session& session, const BranchQuery& query, engine::Plan plan,
                       const std::function<void(const engine::Window&, SampleCounter&)>& take);

}  // namespace branchline::query::counts
