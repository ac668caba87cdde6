#include "decode/pt/hot_loop.h"

#include <algorithm>

#include "decode/pt/sprint.h"

namespace branchline::decode::pt {

using code::Block;
using code::Exit;
using code::Place;
using trace::Depth;
using trace::Step;

// Copies the walker's state into members that live in registers, and copies it back at the end.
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
    loop.finish();
    return unused;
  }

 private:
  static constexpr bool kWritesSteps = kDepth != Depth::kEvents && kDepth != Depth::kCounts;
  static constexpr bool kStampsRanges = kDepth >= Depth::kInstructions;
  static constexpr bool kCountsLegs = kSprints && kDepth == Depth::kBranches;
  // The steps, or calls, that one packet can yield.
  static constexpr size_t kMostPerPacket = 47 * (Block::kMaxPlainRun + 2);

  static bool can_start(const Walker& walker) {
    const State& state = walker.state_;
    const StepTime& time = state.time;
    return time.started && time.shown <= time.horizon && time.settled <= state.clock.now &&
           state.clock.now < walker.out_.valid_until() && state.transaction == 0 &&
           state.reader.item_size == 0 && state.set == state.next_set && !state.guest &&
           !state.next_guest;
  }

  explicit HotLoop(Walker& walker)
      : walker_(walker),
        state_(walker.state_),
        here_(walker.here_),
        instructions_(state_.time.instructions),
        settled_(state_.time.settled),
        shown_(state_.time.shown),
        last_branch_(state_.last_branch.block) {
    borrow_returns();
    borrow_room();
  }

  void borrow_returns() {
    auto& returns = walker_.returns_;
    returns.resize(std::max(returns.size(), walker_.return_count_ + 2 * kMostPerPacket));
    return_bottom_ = returns.data();
    return_top_ = return_bottom_ + walker_.return_count_;
    return_limit_ = return_bottom_ + returns.size() - kMostPerPacket;
  }

  void borrow_room() {
    if constexpr (kWritesSteps) {
      const std::span<Step> room = walker_.out_.batch().room(2 * kMostPerPacket);
      out_ = room.data();
      out_limit_ = out_ + room.size() - kMostPerPacket;
    }
  }

  void make_room() {
    if (!kWritesSteps || out_ <= out_limit_) return;
    walker_.out_.batch().commit(out_);
    borrow_room();
  }

  void finish() {
    walker_.here_ = here_;
    walker_.return_count_ = return_top_ - return_bottom_;
    state_.last_branch = {last_branch_};
    StepTime& time = state_.time;
    time.instructions = instructions_;
    time.settled = settled_;
    time.shown = shown_;
    time.horizon = std::max(time.horizon, shown_);
    if constexpr (kWritesSteps) walker_.out_.batch().commit(out_);
  }

  bool has_room() const {
    return return_top_ <= return_limit_ && (!kWritesSteps || out_ <= out_limit_);
  }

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
        const bool in_time = !state_.clock.on_cyc(read_short_cyc(at)) || take_time();
        cyc_end = at;
        if (!in_time) break;
      } else if (header == kMtcHeader) {
        const bool after_cyc = at == cyc_end;
        at += 2;
        const Lookahead ahead(bytes.subspan(at - bytes.data()));
        if (state_.clock.on_mtc(config(), at[-1], after_cyc, ahead) && !take_time()) break;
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
    return (!kCountsLegs || has_just_branched_) &&
           (is_short_tnt(header) || (header & kOpcodeMask) == kTipOpcode) &&
           walker_.setup_.sprint->is_rested();
  }

  Reading sprint(const Tokens::Bounds& bounds, Reading reading) {
    Sprint& sprint = *walker_.setup_.sprint;
    const bool returned = kCountsLegs && (last_branch_->flags & code::branch::kReturn) != 0;
    if (!sprint.start(here_, returned, walker_.view_)) return reading;
    walker_.return_count_ = return_top_ - return_bottom_;
    const Returns returns{walker_.returns_, walker_.return_count_};
    for (bool more = true; more;) {
      more = sprint.run(bounds, reading, returns);
      replay(sprint);
      state_.clock = reading.clock;
    }
    state_.last_ip = reading.last_ip;
    sprint.stop(returns);
    borrow_returns();
    if constexpr (kCountsLegs) {
      const Graph::Node& node = sprint.graph().node_of(sprint.log().back());
      *out_++ = {.to = sprint.graph().place_of(sprint.log().back()).bias + node.leg_start->offset,
                 .time = shown_,
                 .flags = node.after_return ? code::branch::kReturn : code::BranchFlags{},
                 .kind = Step::Kind::kCounted};
    }
    make_room();
    return reading;
  }

  // Goes over a sprint's tokens for the times. Only those around a timing packet need each block.
  void replay(const Sprint& sprint) {
    const std::span<const Spot> log = sprint.log();
    const size_t count = log.size() - 1;
    std::span<const Tokens::Tick> ticks = sprint.tokens().ticks();
    size_t token = 0;
    if constexpr (kDepth != Depth::kInstructions) {
      // All that came before a timing packet is forgotten at the first taken branch after it.
      size_t end = count;
      while (end != 0 && log[end - 1] % Graph::kEdgesInNode == token::kOnlyZeros) --end;
      while (ticks.size() > 1 && ticks[1].token < end) ticks = ticks.subspan(1);
      if (!ticks.empty() && ticks[0].token < end) token = ticks[0].token;
    }
    while (token < count) {
      make_room();
      const size_t next = std::min<size_t>(ticks.empty() ? count : ticks[0].token, count - 1);
      if (token < next && std::min(settled_, shown_) >= state_.clock.now) {
        token += pass_ways(sprint.graph(), log.subspan(token, next + 1 - token));
      } else {
        replay_token(sprint.graph(), &log[token], token, ticks);
        ++token;
      }
    }
    take_ticks(count, 0, ticks);
  }

  // Returns how many it passed. The last of `ways` is not to be passed.
  size_t pass_ways(const Graph& graph, std::span<const Spot> ways) {
    uint64_t instructions = 0;
    size_t count = 0;
    for (; count + 1 < ways.size(); ++count) {
      const uint64_t more = instructions + graph.instructions()[static_cast<EdgeId>(ways[count])];
      if (more > UINT16_MAX) break;
      instructions = more;
    }
    instructions_ += instructions;
    if constexpr (kDepth == Depth::kInstructions) {
      auto& all = walker_.out_.batch().ways;
      *out_++ = {.to = all.items().size(),
                 .time = shown_,
                 .last = static_cast<uint16_t>(count),
                 .count = static_cast<uint16_t>(instructions),
                 .kind = Step::Kind::kTrail};
      all.commit(std::copy_n(ways.data(), count + 1, all.room(count + 1).data()));
    }
    return count;
  }

  void replay_token(const Graph& graph, const Spot* way, size_t token,
                    std::span<const Tokens::Tick>& ticks) {
    constexpr bool kWrites = !kCountsLegs;
    here_ = graph.place_of(way[0]);
    unsigned zeros = 0;
    graph.walk(way[0], [&](const Block& /*block*/, bool taken, bool decides) {
      take_ticks(token, zeros, ticks);
      if (!decides) return pass_direct<kWrites>();
      const Place place = here_;
      here_ = taken ? graph.place_of(way[1]) : place.next(false);
      decide<false, kWrites>(place, taken);
      ++zeros;
    });
  }

  void take_ticks(size_t token, unsigned zeros, std::span<const Tokens::Tick>& ticks) {
    for (; !ticks.empty() && ticks[0].token == token && ticks[0].zeros == zeros;
         ticks = ticks.subspan(1)) {
      make_room();
      state_.clock.now = ticks[0].now;
      take_time();
    }
  }

  bool take_bits(BranchBits bits, int already_taken, UnusedBits& unused) {
    const BranchBits all = bits;
    for (; already_taken != 0; --already_taken) bits.pop();
    do {
      const Place place = here_;
      const Exit exit = place.block->plain_exit;
      if (exit == Exit::kConditional) [[likely]] {
        const bool taken = bits.front();
        here_ = place.next(taken);
        decide<true>(place, taken);
      } else if (exit == Exit::kJump || exit == Exit::kCall) {
        take_direct();
        continue;
      } else if (exit == Exit::kReturn && bits.front() && can_return(place)) {
        here_ = *--return_top_;
        decide<false>(place, true);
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
    while (here_.block->plain_exit == Exit::kJump || here_.block->plain_exit == Exit::kCall) {
      take_direct();
    }
    const Place place = here_;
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
    here_ = known ? recent.place : Place::at(target);
    decide<false>(place, true);
    return true;
  }

  // Whether the thread and its maps are still the same.
  bool take_time() {
    instructions_ = 0;
    const uint64_t now = state_.clock.now;
    if constexpr (kDepth == Depth::kInstructions) {
      *out_ = {.from = now, .kind = Step::Kind::kProgress};
      out_ += walker_.setup_.request.progress ? 1 : 0;
    }
    return now < walker_.out_.valid_until();
  }

  void take_direct() {
    *return_top_ = here_.next(false);
    return_top_ += here_.block->plain_exit == Exit::kCall ? 1 : 0;
    pass_direct<true>();
  }

  template <bool kWrites>
  void pass_direct() {
    const Place place = here_;
    here_ = place.next(true);
    shown_ = std::max(shown_, settled_);
    close<false, kWrites>(place, true, place.block->count, 0);
  }

  // A branch that used a packet, and so gets the clock's time.
  template <bool kConditional, bool kWrites = true>
  void decide(Place place, bool taken) {
    const Block& block = *place.block;
    const uint64_t now = state_.clock.now;
    uint16_t count = block.count;
    uint8_t marks = 0;
    if constexpr (kDepth == Depth::kInstructions) {
      shown_ = std::max(shown_, settled_);
      if (now > shown_ && count > 1) {
        const uint16_t last = count - 2;
        instructions_ += --count;
        *out_++ = {place.address() + block.starts[last],
                   0,
                   shown_,
                   &block,
                   0,
                   last,
                   count,
                   Step::Kind::kRange,
                   0};
        count = 1;
        marks = Step::kContinued;
      }
    }
    settled_ = now;
    shown_ = std::max(shown_, kStampsRanges ? now : now & -static_cast<uint64_t>(taken));
    last_branch_ = &block;
    if constexpr (kCountsLegs) has_just_branched_ = taken && kWrites;
    close<kConditional, kWrites>(place, taken, count, marks);
  }

  // A step is always written, and kept only if it is wanted, since `taken` cannot be predicted.
  template <bool kConditional, bool kWrites>
  void close(Place place, bool taken, uint16_t count, uint8_t marks) {
    const Block& block = *place.block;
    instructions_ += count;
    if constexpr (kDepth == Depth::kCounts) walker_.out_.tally(place);
    if constexpr (kWrites && kWritesSteps && (kDepth != Depth::kCalls || !kConditional)) {
      static_assert(static_cast<int>(Step::Kind::kBranch) == 0);
      static_assert(static_cast<int>(Step::Kind::kRange) == 1);
      const uint64_t to = here_.address() & -static_cast<uint64_t>(taken);
      *out_ = {place.last_address(),
               to,
               shown_,
               &block,
               block.flags,
               block.last(),
               count,
               static_cast<Step::Kind>(!taken),
               static_cast<uint8_t>(marks | block.last_length << Step::kLengthShift)};
      if constexpr (kDepth == Depth::kCalls) {
        out_ += (block.flags & code::branch::kCallOrReturn) != 0 ? 1 : 0;
      } else {
        out_ += kDepth == Depth::kInstructions || taken ? 1 : 0;
      }
    }
  }

  const Config& config() const { return walker_.setup_.config; }

  Walker& walker_;
  State& state_;
  Place here_;
  uint64_t instructions_;
  uint64_t settled_;
  uint64_t shown_;
  const Block* last_branch_;
  bool has_just_branched_ = false;
  Place* return_bottom_ = nullptr;
  Place* return_top_ = nullptr;
  Place* return_limit_ = nullptr;
  Step* out_ = nullptr;
  Step* out_limit_ = nullptr;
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
