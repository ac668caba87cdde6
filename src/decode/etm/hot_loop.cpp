#include "decode/etm/hot_loop.h"

#include <algorithm>
#include <bit>

#include "code/instruction.h"
#include "decode/etm/trail.h"

namespace branchline::decode::etm {

using code::Block;
using code::Exit;
using code::Place;
using trace::Depth;
using trace::Step;
namespace branch = code::branch;

// Copies the walker's state into members that live in registers, and copies it back at the end.
template <Depth kDepth, bool kPaths>
class HotLoop {
 public:
  // Every call is inlined, or the members would have to stay in memory.
  [[gnu::flatten]] static Atoms run(Walker& walker, Atoms atoms, const Packets& packets) {
    HotLoop loop(walker, packets);
    loop.follow(atoms);
    loop.finish(packets);
    return atoms;
  }

 private:
  static constexpr bool kWritesSteps = kDepth != Depth::kEvents && kDepth != Depth::kCounts;
  static constexpr size_t kLongestPacket = 16;
  static constexpr unsigned kMostAtoms = 63;
  static constexpr bool kWritesTrails = kWritesSteps && kPaths;
  // So that a trail of the longest length, a path and two blocks still fit in a step.
  static constexpr unsigned kLongestPath = 20000;
  static constexpr size_t kMostWords = 1024 * Stretch::kWords;  // in a trail

  HotLoop(Walker& walker, const Packets& packets)
      : walker_(walker),
        compression_(packets.compression),
        here_(walker.here_),
        view_key_(walker.view_.key()),
        time_(walker.state_.now.time),
        thumb_(code::is_thumb(walker.view_.set) ? 1 : 0),
        uses_returns_(walker.unit_->has_return_stack()),
        at_(packets.trace.data() + packets.offset) {
    // Stopping short of the end lets packets be read without bounds checks.
    const size_t size = packets.trace.size();
    limit_ = packets.trace.data() + std::min(packets.end, size - std::min(size, kLongestPacket));
    if constexpr (kWritesSteps) {
      const std::span<Step> room = walker.out_.batch().room(4 * kMostAtoms);
      out_ = room.data();
      out_limit_ = out_ + room.size() - 2 * kMostAtoms;
    }
    if constexpr (kWritesTrails) {
      walker.out_.batch().atlas_of_ways = &atlas_of_stretches();
      open_trail();
    }
  }

  void open_trail() {
    words_ = walker_.out_.batch().ways.room(kMostWords + 2 * Stretch::kWords).data();
    words_limit_ = words_ + kMostWords;
    trail_instructions_ = 0;
  }

  void close_trail(Place end) {
    if (trail_instructions_ == 0) return;
    GrowingArray<uint64_t>& ways = walker_.out_.batch().ways;
    const size_t first = ways.items().size();
    ways.commit(Stretch{end, 1}.write(words_));
    *out_++ = {.to = first,
               .time = time_,
               .last = static_cast<uint16_t>(ways.items().size() - first),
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
    packets.offset = at_ - packets.trace.data();
    if constexpr (kWritesTrails) close_last_trail();
    if constexpr (kWritesSteps) walker_.out_.batch().commit(out_);
    state.held = {.range = last_step(0), .time = time_, .awaits_timestamp = true};
    state.knowledge = awaits_address_ ? WalkState::Address::kAwaited : WalkState::Address::kKnown;
    state.address = awaits_address_ ? 0 : here_.address() | thumb_;
  }

  void follow(Atoms& atoms) {
    gather(atoms);
    take(atoms);
    for (;;) {
      if (atoms.count == 0) {
        if (kWritesSteps && out_ > out_limit_) return;
        if (at_ < limit_ && *at_ < kFirstAtomHeader && !take_address()) return;
        gather(atoms);
        if (atoms.count == 0) return;
      }
      if (awaits_address_ && !take_return()) return;
      if (!is_plain(*here_.block)) return;
      write_last();
      take(atoms);
    }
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
    if constexpr (kDepth == Depth::kCounts) walker_.out_.tally(last_);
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
      if constexpr (kDepth == Depth::kCounts) walker_.out_.tally({block, here_.bias});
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

  void push_return(Place call) { walker_.state_.returns.push(call.next(false).address() | thumb_); }

  bool take_return() {
    ReturnStack& returns = walker_.state_.returns;
    if (returns.empty() || (returns.top() & 1) != thumb_) return false;
    go_to(returns.top() - thumb_);
    returns.pop();
    return true;
  }

  bool take_address() {
    const uint8_t header = *at_;
    const uint8_t* at = at_ + 1;
    const uint64_t last = compression_.addresses[0];
    uint64_t address = 0;
    if (header == kShortAddress + thumb_) {
      address = read_short_address(at, last, thumb_ != 0);
    } else if (header >= kAddressMatch && header < kAddressMatch + 3) {
      address = compression_.addresses[header - kAddressMatch];
      if ((address & 1) != thumb_) return false;
    } else if (header == kAddress32 + thumb_) {
      address = read_long_address(at, compression_.is_64_bit ? last : 0, false, thumb_ != 0);
    } else if (header == kAddress64 + thumb_) {
      address = read_long_address(at, 0, true, thumb_ != 0);
    } else {
      return false;
    }
    at_ = at;
    go_to(compression_.remember(address) - thumb_);
    return true;
  }

  void go_to(uint64_t address) {
    const auto& recent = walker_.setup_.blocks.recent(address);
    const bool known = recent.address == address && recent.view_key == view_key_;
    here_ = known ? recent.place : Place::at(address);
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
    } else if constexpr (kWritesSteps) {
      *out_ = last_step(here_.address() & -static_cast<uint64_t>(taken_));
      const bool wanted =
          kDepth == Depth::kBranches || (last_.block->flags & branch::kCallOrReturn) != 0;
      out_ += kDepth == Depth::kInstructions || (wanted && taken_) ? 1 : 0;
    }
  }

  Walker& walker_;
  Compression& compression_;
  Place here_;
  Place last_ = {};
  bool taken_ = false;
  bool awaits_address_ = false;
  const uint64_t view_key_;
  const uint64_t time_;
  const unsigned thumb_;
  const bool uses_returns_;
  const uint8_t* at_;
  const uint8_t* limit_;
  Step* out_ = nullptr;
  Step* out_limit_ = nullptr;
  uint64_t* words_ = nullptr;  // of the stretch that `last_` ends
  uint64_t* words_limit_ = nullptr;
  unsigned trail_instructions_ = 0;
};

Atoms run_hot_loop(Walker& walker, const Setup& setup, Atoms atoms, const Packets& packets) {
  switch (setup.request.depth) {
    case Depth::kEvents: return HotLoop<Depth::kEvents, true>::run(walker, atoms, packets);
    case Depth::kCalls: return HotLoop<Depth::kCalls, false>::run(walker, atoms, packets);
    case Depth::kBranches: return HotLoop<Depth::kBranches, false>::run(walker, atoms, packets);
    case Depth::kCounts: return HotLoop<Depth::kCounts, true>::run(walker, atoms, packets);
    case Depth::kInstructions: break;
  }
  return setup.request.trail_length != 0
             ? HotLoop<Depth::kInstructions, true>::run(walker, atoms, packets)
             : HotLoop<Depth::kInstructions, false>::run(walker, atoms, packets);
}

}  // namespace branchline::decode::etm
