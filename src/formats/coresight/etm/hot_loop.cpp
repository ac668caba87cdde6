#include "formats/coresight/etm/hot_loop.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "formats/coresight/etm/branch_range_counts.h"
#include "formats/coresight/etm/trail.h"
#include "isa/instruction.h"

namespace branchline::formats::coresight::etm {

using isa::Exit;
using trace::Block;
using trace::Depth;
using trace::LoadedBlock;
using trace::Step;
namespace branch = isa::branch;

// What the loop makes of the blocks that it passes.
enum class Output : uint8_t {
  kNothing,
  kTallies,
  kCalls,
  kBranches,
  kBranchRanges,
  kRanges,
  kTrails
};

// Copies the walker's state into members that live in registers, and copies it back at the end.
template <Output kOutput>
class HotLoop {
 public:
  // Every call is inlined, or the members would have to stay in memory.
  [[gnu::flatten]] static Atoms run(Walker& walker, Atoms atoms, const Packets& packets) {
    std::array<BranchRange, kOutput == Output::kBranchRanges ? 8 * kMostAtoms : 1> branch_ranges;
    HotLoop loop(walker, packets, branch_ranges);
    loop.follow(atoms);
    loop.put_back(atoms, packets.trace.data() + packets.offset);
    loop.finish(packets);
    return atoms;
  }

 private:
  static constexpr bool kWritesSteps = kOutput != Output::kNothing && kOutput != Output::kTallies;
  static constexpr unsigned kMostAtoms = 63;
  static constexpr bool kWritesTrails = kOutput == Output::kTrails;
  static constexpr bool kPaths = !kWritesSteps || kWritesTrails;
  // So that a trail of the longest length, a path and two blocks still fit in a step.
  static constexpr unsigned kLongestPath = 20000;
  static constexpr size_t kMostWords = 1024 * Stretch::kWords;  // in a trail

  HotLoop(Walker& walker, const Packets& packets, std::span<BranchRange> branch_ranges)
      : walker_(walker),
        compression_(packets.compression),
        here_(walker.here_),
        view_key_(walker.view_.key()),
        time_(walker.state_.now.time),
        now_(time_),
        shown_(time_),
        thumb_(isa::is_thumb(walker.view_.set) ? 1 : 0),
        uses_returns_(walker.unit_->has_return_stack()),
        at_(packets.trace.data() + packets.offset),
        limit_(packets.limit()),
        branch_ranges_(branch_ranges),
        next_branch_range_(branch_ranges.data()) {
    // The walker must see a time that changes the owner, or that needs a step.
    const bool any_change_counts = kWritesTrails || walker.setup_.request.progress || time_ == 0;
    time_limit_ = any_change_counts ? time_ + 1 : walker.out_.valid_until();
    if constexpr (kWritesSteps) {
      const std::span<Step> room = walker.out_.batch().room(4 * kMostAtoms);
      out_ = room.data();
      out_limit_ = out_ + room.size() - 2 * kMostAtoms;
    }
    if constexpr (kWritesTrails) {
      walker.out_.batch().trail_table = &stretch_table();
      open_trail();
    }
  }

  void open_trail() {
    words_ = walker_.out_.batch().paths.room(kMostWords + 2 * Stretch::kWords).data();
    words_limit_ = words_ + kMostWords;
    trail_instructions_ = 0;
  }

  void close_trail(LoadedBlock end) {
    if (trail_instructions_ == 0) return;
    GrowingArray<uint64_t>& paths = walker_.out_.batch().paths;
    const size_t first = paths.items().size();
    paths.commit(Stretch{end, 1}.write(words_));
    *out_++ = {.to = first,
               .time = time_,
               .last = static_cast<uint16_t>(paths.items().size() - first),
               .count = static_cast<uint16_t>(trail_instructions_),
               .kind = Step::Kind::kTrail};
  }

  // The last block is held back, so it has to leave its stretch again.
  void close_last_trail() {
    const uint64_t end = std::bit_floor(words_[2]) >> 1;
    words_[2] = (words_[2] & (end - 1)) | end;
    words_ += Stretch::kWords;
    close_trail(last_);
  }

  void finish(const Packets& packets) {
    WalkState& state = walker_.state_;
    const size_t offset = at_ - packets.trace.data();
    walker_.out_.batch().tuned_bytes += offset - std::exchange(packets.offset, offset);
    if constexpr (kOutput == Output::kBranchRanges) finish_branch_ranges();
    if constexpr (kWritesTrails) close_last_trail();
    if constexpr (kWritesSteps) walker_.out_.batch().commit(out_);
    state.held = {.range = last_step(0), .time = time_, .awaits_timestamp = awaits_timestamp_};
    state.now.time = now_;
    state.shown.time = shown_;
    state.knowledge = awaits_address_ ? WalkState::Address::kAwaited : WalkState::Address::kKnown;
    state.address = awaits_address_ ? 0 : here_.address() ^ thumb_;
  }

  void follow(Atoms& atoms) {
    gather(atoms);
    take(atoms);
    for (;;) {
      if (atoms.count == 0) {
        if (kWritesSteps && out_ > out_limit_) return;
        if (kOutput == Output::kBranchRanges &&
            next_branch_range_ >= &branch_ranges_.back() - kMostAtoms)
          add_branch_ranges();
        while (at_ < limit_ && *at_ < kFirstAtomHeader) {
          if (!take_address() && !take_timing()) return;
        }
        gather(atoms);
        if (atoms.count == 0) return;
      }
      if (awaits_address_ && !take_return()) return;
      if (!is_plain(*here_.block)) return;
      write_last();
      time_ = shown_ = now_;
      awaits_timestamp_ = true;
      take(atoms);
    }
  }

  // The packets of which no atom was used, so that an error costs the same bytes on every path.
  void put_back(Atoms& atoms, const uint8_t* start) {
    for (; at_ != start && atoms.count != 0; --at_) {
      const auto count = kAtomsOfHeader[at_[-1] - kFirstAtomHeader].count;
      if (count > atoms.count) break;
      atoms.count -= count;
    }
    atoms.bits &= (uint64_t{1} << atoms.count) - 1;
  }

  // Many packets at once, since the end of each would be a branch that is hard to predict.
  void gather(Atoms& atoms) {
    while (atoms.count <= kMostAtoms - kMostAtomsInPacket && at_ < limit_ &&
           *at_ >= kFirstAtomHeader) {
      const Atoms& more = kAtomsOfHeader[*at_++ - kFirstAtomHeader];
      atoms.bits |= more.bits << atoms.count;
      atoms.count += more.count;
    }
  }

  // At least one atom. The block of the last becomes `last_`.
  void take(Atoms& atoms) {
    if constexpr (kPaths) take_path(atoms);
    last_ = here_;
    const Block& block = *last_.block;
    const bool atom = (atoms.bits & 1) != 0;
    atoms.drop(1);
    taken_ = (block.flags & branch::kBranch & (atom ? 1 : 0)) != 0;
    if constexpr (kOutput == Output::kTallies) walker_.out_.tally(last_);
    if (uses_returns_ && (block.flags & branch::kCall) != 0 && atom) push_return(last_);
    awaits_address_ = block.exit > Exit::kCall && atom;
    here_ = last_.next(atom);
  }

  // Direct branches for as long as another block follows, which needs one load for each.
  void take_path(Atoms& atoms) {
    Block* block = here_.block;
    uint64_t bits = atoms.bits | uint64_t{1} << atoms.count;
    unsigned instructions = 0;
    while (bits > 3 && block->exit <= Exit::kCall && instructions < kLongestPath) {
      Block* const next = block->next[bits & 1];
      if (!is_plain(*next)) break;
      if (uses_returns_ && block->exit == Exit::kCall && (bits & 1) != 0) {
        push_return({block, here_.bias});
      }
      if constexpr (kOutput == Output::kTallies) walker_.out_.tally({block, here_.bias});
      instructions += block->count;
      block = next;
      bits >>= 1;
    }
    const unsigned length = atoms.count + std::countl_zero(bits) - 63;
    if constexpr (kWritesTrails) {
      const uint64_t end = uint64_t{2} << length;
      Stretch{here_, (atoms.bits & (end - 1)) | end}.write(words_);
      trail_instructions_ += instructions;
    }
    atoms.drop(length);
    here_.block = block;
  }

  void push_return(LoadedBlock call) {
    walker_.state_.returns.push(call.next(false).address() | thumb_);
  }

  bool take_return() {
    ReturnStack& returns = walker_.state_.returns;
    if (returns.empty() || (returns.top() & 1) != thumb_) return false;
    go_to(returns.top() - thumb_);
    returns.pop();
    return true;
  }

  bool take_address() {
    const uint8_t* at = at_ + 1;
    if (!read_address(*at_, at, compression_)) return false;
    at_ = at;
    // An address in the other instruction set stays odd. No block is found, so the loop ends.
    go_to(compression_.addresses[0] ^ thumb_);
    return true;
  }

  // Timestamps, and what can be passed over: padding, events and cycle counts that nobody wants.
  bool take_timing() {
    const uint8_t header = *at_;
    const uint8_t* at = at_ + 1;
    if (header == 0x02 || header == 0x03) {
      const uint64_t timestamp = read_timestamp(at, compression_.timestamp, header == 0x03);
      if (timestamp >= time_limit_) return false;
      compression_.timestamp = timestamp;
      now_ = std::max(now_, timestamp);
      if (std::exchange(awaits_timestamp_, false)) time_ = now_;
    } else if (header >= 0x0c && header < 0x20) {
      if (walker_.setup_.request.cycles != trace::Request::Cycles::kNone) return false;
      if (header < 0x0e) ++at;
      if (header >> 1 == 0x07 && walker_.unit_->cycle_counts_commit()) read_number(at, 5);
      if (header == 0x0e) read_number(at, 3);
    } else if (header >> 4 != 0x7 && header != 0x80 && header != 0x88) {
      return false;
    }
    at_ = at;
    return true;
  }

  void go_to(uint64_t address) {
    const auto& recent = walker_.setup_.blocks.recent(address);
    const bool known = recent.address == address && recent.view_key == view_key_;
    here_ = known ? recent.place : LoadedBlock::at(address);
    awaits_address_ = false;
  }

  Step last_step(uint64_t to) const {
    static_assert(static_cast<int>(Step::Kind::kBranch) == 0);
    static_assert(static_cast<int>(Step::Kind::kRange) == 1);
    const Block& block = *last_.block;
    return {last_.last_address(),
            to,
            time_,
            &block,
            block.flags,
            block.last(),
            block.count,
            static_cast<Step::Kind>(!taken_),
            0};
  }

  // A step is always written, and kept only if it is wanted, since `taken_` cannot be predicted.
  void write_last() {
    if constexpr (kWritesTrails) {
      words_ += Stretch::kWords;
      trail_instructions_ += last_.block->count;
      if (trail_instructions_ < walker_.setup_.request.trail_length && words_ < words_limit_)
        return;
      close_trail(here_);
      open_trail();
    } else if (kOutput == Output::kBranchRanges && branch_range_start_ != nullptr) {
      *next_branch_range_ = {branch_range_start_, last_.block, here_.block, after_return_};
      next_branch_range_ += taken_ ? 1 : 0;
    } else if constexpr (kWritesSteps) {
      *out_ = last_step(here_.address() & -static_cast<uint64_t>(taken_));
      const bool wanted =
          kOutput != Output::kCalls || (last_.block->flags & branch::kCallOrReturn) != 0;
      out_ += kOutput == Output::kRanges || (wanted && taken_) ? 1 : 0;
    }
    if constexpr (kOutput == Output::kBranchRanges) {
      const std::array<const Block*, 2> starts = {branch_range_start_, here_.block};
      branch_range_start_ = starts[taken_ ? 1 : 0];
      after_return_ ^= taken_ & (after_return_ ^ ((last_.block->flags & branch::kReturn) != 0));
    }
  }

  void add_branch_ranges() {
    walker_.setup_.branch_ranges->add({branch_ranges_.data(), next_branch_range_});
    next_branch_range_ = branch_ranges_.data();
  }

  // The first branch got a step, since the start of its branch range is not known here. This one
  // tells where the last led.
  void finish_branch_ranges() {
    if (branch_range_start_ == nullptr) return;
    add_branch_ranges();
    *out_++ = {.to = branch_range_start_->offset + last_.bias,
               .time = shown_,
               .flags = after_return_ ? branch::kReturn : isa::BranchFlags{},
               .kind = Step::Kind::kCounted};
  }

  Walker& walker_;
  Compression& compression_;
  LoadedBlock here_;
  LoadedBlock last_ = {};
  bool taken_ = false;
  bool awaits_address_ = false;
  const uint64_t view_key_;
  uint64_t time_;  // of `last_`, which takes that of the first timestamp after it
  uint64_t now_;
  uint64_t shown_;  // `now_` as of the start of `last_`
  uint64_t time_limit_;
  bool awaits_timestamp_ = true;
  const unsigned thumb_;
  const bool uses_returns_;
  const uint8_t* at_;
  const uint8_t* limit_;
  Step* out_ = nullptr;
  Step* out_limit_ = nullptr;
  uint64_t* words_ = nullptr;  // of the stretch that `last_` ends
  uint64_t* words_limit_ = nullptr;
  unsigned trail_instructions_ = 0;
  std::span<BranchRange> branch_ranges_;  // those that have yet to be added up
  BranchRange* next_branch_range_;
  const Block* branch_range_start_ = nullptr;
  bool after_return_ = false;
};

Atoms run_hot_loop(Walker& walker, const Setup& setup, Atoms atoms, const Packets& packets) {
  using enum Output;
  switch (setup.request.depth) {
    case Depth::kEvents: return HotLoop<kNothing>::run(walker, atoms, packets);
    case Depth::kCalls: return HotLoop<kCalls>::run(walker, atoms, packets);
    case Depth::kCounts: return HotLoop<kTallies>::run(walker, atoms, packets);
    case Depth::kBranches:
      return setup.branch_ranges != nullptr ? HotLoop<kBranchRanges>::run(walker, atoms, packets)
                                            : HotLoop<kBranches>::run(walker, atoms, packets);
    case Depth::kInstructions: break;
  }
  return setup.request.trail_length != 0 ? HotLoop<kTrails>::run(walker, atoms, packets)
                                         : HotLoop<kRanges>::run(walker, atoms, packets);
}

}  // namespace branchline::formats::coresight::etm
