#include "decode/pt/hot_loop.h"

#include <algorithm>

#include "decode/pt/replay.h"

namespace branchline::decode::pt {

using code::Exit;
using code::Place;
using trace::Depth;
using trace::Step;

// Reads the packets and keeps the return stack.
template <Depth kDepth, bool kSprints>
class HotLoop {
 public:
  // Every call is inlined, or the members would have to stay in memory.
  [[gnu::flatten]] static UnusedBits run(Walker& walker, size_t end) {
    UnusedBits unused;
    if (!can_start(walker)) return unused;
    HotLoop loop(walker);
    const Bytes bytes = walker.stream_.spans[walker.state_.reader.position.span].bytes;
    // Stopping short of the span's end lets packets be read without bounds checks.
    const size_t safe = bytes.size() - std::min(bytes.size(), kLongestPacket);
    loop.follow(bytes, std::min(end, safe), unused);
    loop.give_back_returns();
    loop.stepper_.finish();
    return unused;
  }

 private:
  static constexpr bool kCountsLegs = kSprints && kDepth == Depth::kBranches;
  static constexpr size_t kMostPerPacket = Stepper<kDepth>::kMostPerPacket;

  static bool can_start(const Walker& walker) {
    const State& state = walker.state_;
    const StepTime& time = state.time;
    return time.started && time.shown <= time.horizon && time.settled <= state.clock.now &&
           state.clock.now < walker.out_.valid_until() && state.transaction == 0 &&
           state.reader.item_size == 0 && state.set == state.next_set && !state.guest &&
           !state.next_guest;
  }

  explicit HotLoop(Walker& walker) : walker_(walker), state_(walker.state_), stepper_(walker) {
    borrow_returns();
  }

  void borrow_returns() {
    auto& returns = walker_.returns_;
    returns.resize(std::max(returns.size(), walker_.return_count_ + 2 * kMostPerPacket));
    return_bottom_ = returns.data();
    return_top_ = return_bottom_ + walker_.return_count_;
    return_limit_ = return_bottom_ + returns.size() - kMostPerPacket;
  }

  void give_back_returns() { walker_.return_count_ = return_top_ - return_bottom_; }

  bool has_room() const { return return_top_ <= return_limit_ && stepper_.has_room(); }

  void follow(Bytes bytes, size_t end, UnusedBits& unused) {
    ReaderState& reader = state_.reader;
    const uint8_t* at = bytes.data() + reader.position.offset;
    const uint8_t* const limit = bytes.data() + end;
    const uint8_t* cyc_end = reader.after_cyc ? at : nullptr;
    while (at < limit && has_room()) {
      int bits_taken = 0;
      if constexpr (kSprints) {
        if (may_sprint(*at)) {
          const Reading end = sprint({bytes, limit, walker_.out_.valid_until()},
                                     {at, cyc_end, state_.last_ip, state_.clock});
          at = end.at;
          cyc_end = end.cyc_end;
          bits_taken = end.bits_taken;
          if (at >= limit) break;
        }
      }
      const uint8_t header = *at;
      if (is_short_tnt(header)) {
        ++at;
        if (!take_bits(BranchBits(header >> 1), bits_taken, unused)) break;
      } else if ((header & kOpcodeMask) == kTipOpcode) {
        if (!take_tip(at)) break;
        at += 1 + kAddressBytes[header >> 5];
      } else if (is_short_cyc(at)) {
        const bool in_time = !state_.clock.on_cyc(read_short_cyc(at)) || stepper_.take_time();
        cyc_end = at;
        if (!in_time) break;
      } else if (header == kMtcHeader) {
        const bool after_cyc = at == cyc_end;
        at += 2;
        const Lookahead ahead(bytes.subspan(at - bytes.data()));
        if (state_.clock.on_mtc(config(), at[-1], after_cyc, ahead) && !stepper_.take_time()) break;
      } else if (header == 0) {
        if (at++ == cyc_end) cyc_end = at;
      } else if (header == kExtendedHeader && at[1] == kLongTntOpcode) {
        const BranchBits bits(load<uint64_t>(at) >> 16);
        at += 8;
        if (!bits.empty() && !take_bits(bits, 0, unused)) break;
      } else {
        break;
      }
    }
    reader.position.offset = at - bytes.data();
    reader.after_cyc = at == cyc_end;
  }

  // Legs are counted whole, so a sprint has to start where one does.
  bool may_sprint(uint8_t header) const {
    return (!kCountsLegs || stepper_.branch_just_taken() != nullptr) &&
           (is_short_tnt(header) || (header & kOpcodeMask) == kTipOpcode) &&
           walker_.setup_.sprint->is_rested();
  }

  Reading sprint(const Tokens::Bounds& bounds, Reading reading) {
    Sprint& sprint = *walker_.setup_.sprint;
    const bool returned =
        kCountsLegs && (stepper_.branch_just_taken()->flags & code::branch::kReturn) != 0;
    if (!sprint.start(stepper_.here, returned, walker_.view_)) return reading;
    give_back_returns();
    const Returns returns{walker_.returns_, walker_.return_count_};
    for (bool more = true; more;) {
      more = sprint.run(bounds, reading, returns);
      Replay(sprint, stepper_).run();
      state_.clock = reading.clock;
    }
    state_.last_ip = reading.last_ip;
    sprint.stop(returns);
    borrow_returns();
    if constexpr (kCountsLegs) {
      const Graph::Node& node = sprint.graph().node_of(sprint.log().back());
      stepper_.make_room();
      stepper_.add(
          {.to = sprint.graph().place_of(sprint.log().back()).bias + node.leg_start->offset,
           .flags = node.after_return ? code::branch::kReturn : code::BranchFlags{},
           .kind = Step::Kind::kCounted});
    }
    stepper_.make_room();
    return reading;
  }

  bool take_bits(BranchBits bits, int already_taken, UnusedBits& unused) {
    const BranchBits all = bits;
    for (; already_taken != 0; --already_taken) bits.pop();
    do {
      const Place place = stepper_.here;
      const Exit exit = place.block->plain_exit;
      if (exit == Exit::kConditional) [[likely]] {
        const bool taken = bits.front();
        stepper_.here = place.next(taken);
        stepper_.template decide<true>(place, taken);
      } else if (exit == Exit::kJump || exit == Exit::kCall) {
        take_direct();
        continue;
      } else if (exit == Exit::kReturn && bits.front() && can_return(place)) {
        stepper_.here = *--return_top_;
        stepper_.template decide<false>(place, true);
      } else {
        unused = {bits, bits.size() != all.size()};
        return false;
      }
      bits.pop();
    } while (!bits.empty());
    return true;
  }

  bool can_return(Place place) const {
    return return_top_ != return_bottom_ && config().return_compression &&
           !enters_user_space(place, return_top_[-1].address());
  }

  bool enters_user_space(Place place, uint64_t target) const {
    const uint64_t kernel_start = walker_.view_.kernel_start;
    return place.last_address() >= kernel_start && target < kernel_start;
  }

  bool take_tip(const uint8_t* packet) {
    const unsigned compression = *packet >> 5;
    if (kAddressBytes[compression] <= 0) return false;
    while (stepper_.here.block->plain_exit == Exit::kJump ||
           stepper_.here.block->plain_exit == Exit::kCall) {
      take_direct();
    }
    const Place place = stepper_.here;
    const Exit exit = place.block->plain_exit;
    const uint64_t target = expand_address(compression, load<uint64_t>(packet + 1), state_.last_ip);
    if (exit < Exit::kReturn || exit > Exit::kFar || target == 0 ||
        enters_user_space(place, target)) {
      return false;
    }
    state_.last_ip = target;
    *return_top_ = place.next(false);
    return_top_ += exit == Exit::kIndirectCall ? 1 : 0;
    return_top_ -= exit == Exit::kReturn && return_top_ != return_bottom_ ? 1 : 0;
    const auto& recent = walker_.setup_.blocks.recent(target);
    const bool known = recent.address == target && recent.view_key == walker_.view_.key();
    stepper_.here = known ? recent.place : Place::at(target);
    stepper_.template decide<false>(place, true);
    return true;
  }

  void take_direct() {
    *return_top_ = stepper_.here.next(false);
    return_top_ += stepper_.here.block->plain_exit == Exit::kCall ? 1 : 0;
    stepper_.template pass_direct<true>();
  }

  const Config& config() const { return walker_.setup_.config; }

  Walker& walker_;
  State& state_;
  Stepper<kDepth> stepper_;
  Place* return_bottom_ = nullptr;
  Place* return_top_ = nullptr;
  Place* return_limit_ = nullptr;
};

namespace {

template <Depth kDepth>
UnusedBits run_at(Walker& walker, const Setup& setup, size_t end) {
  return setup.sprint != nullptr ? HotLoop<kDepth, true>::run(walker, end)
                                 : HotLoop<kDepth, false>::run(walker, end);
}

}  // namespace

UnusedBits run_hot_loop(Walker& walker, const Setup& setup, size_t end) {
  if (setup.request.cycles != trace::Request::Cycles::kNone) return {};
  switch (setup.request.depth) {
    case Depth::kEvents: return HotLoop<Depth::kEvents, true>::run(walker, end);
    case Depth::kCalls: return HotLoop<Depth::kCalls, false>::run(walker, end);
    case Depth::kBranches: return run_at<Depth::kBranches>(walker, setup, end);
    case Depth::kInstructions: return run_at<Depth::kInstructions>(walker, setup, end);
    case Depth::kCounts: return HotLoop<Depth::kCounts, false>::run(walker, end);
  }
  return {};
}

}  // namespace branchline::decode::pt
