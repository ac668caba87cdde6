#include "decode/pt/hot_loop.h"

#include <algorithm>

namespace branchline::decode::pt {

using code::Block;
using code::Exit;
using code::Place;
using trace::Depth;
using trace::Step;

// Copies the walker's state into members that live in registers, and copies it back at the end.
template <Depth kDepth>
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
  static constexpr size_t kLongestPacket = 16;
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
    auto& returns = walker.returns_;
    returns.resize(std::max(returns.size(), walker.return_count_ + 2 * kMostPerPacket));
    return_bottom_ = returns.data();
    return_top_ = return_bottom_ + walker.return_count_;
    return_limit_ = return_bottom_ + returns.size() - kMostPerPacket;
    if constexpr (kWritesSteps) {
      const std::span<Step> room = walker.out_.batch().room(2 * kMostPerPacket);
      out_ = room.data();
      out_limit_ = out_ + room.size() - kMostPerPacket;
    }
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
      const uint8_t header = *at;
      if ((header & 1) == 0 && header > kExtendedHeader) {
        ++at;
        if (!take_bits(BranchBits(header >> 1), unused)) break;
      } else if ((header & kOpcodeMask) == kTipOpcode) {
        if (!take_tip(at)) break;
        at += 1 + kAddressBytes[header >> 5];
      } else if ((header & 3) == 3) {
        if (!is_short_cyc(at)) break;
        const bool in_time = take_cyc(at);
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
        if (!bits.empty() && !take_bits(bits, unused)) break;
      } else {
        break;
      }
    }
    reader.position.offset = at - bytes.data();
    reader.after_cyc = at == cyc_end;
  }

  bool take_bits(BranchBits bits, UnusedBits& unused) {
    const BranchBits all = bits;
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

  // The general code takes longer ones, and those that may hide an overflow (erratum SKD007).
  static bool is_short_cyc(const uint8_t* at) {
    return (at[0] & 4) == 0 || ((at[1] & 1) == 0 && !overflow_cuts_cyc(at));
  }

  bool take_cyc(const uint8_t*& at) {
    const uint64_t has_second = at[0] >> 2 & 1;
    const uint64_t cycles = at[0] >> 3 | has_second * (at[1] >> 1) << 5;
    at += 1 + has_second;
    return !state_.clock.on_cyc(cycles) || take_time();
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
    const Place place = here_;
    *return_top_ = place.next(false);
    return_top_ += place.block->plain_exit == Exit::kCall ? 1 : 0;
    here_ = place.next(true);
    shown_ = std::max(shown_, settled_);
    close<false>(place, true, place.block->count, 0);
  }

  // A branch that used a packet, and so gets the clock's time.
  template <bool kConditional>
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
    close<kConditional>(place, taken, count, marks);
  }

  // A step is always written, and kept only if it is wanted, since `taken` cannot be predicted.
  template <bool kConditional>
  void close(Place place, bool taken, uint16_t count, uint8_t marks) {
    const Block& block = *place.block;
    instructions_ += count;
    if constexpr (kDepth == Depth::kCounts) walker_.out_.tally(place);
    if constexpr (kWritesSteps && (kDepth != Depth::kCalls || !kConditional)) {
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
               marks};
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
  Place* return_bottom_;
  Place* return_top_;
  Place* return_limit_;
  Step* out_ = nullptr;
  Step* out_limit_ = nullptr;
};

UnusedBits run_hot_loop(Walker& walker, const Setup& setup, size_t end) {
  if (setup.request.cycles != trace::Request::Cycles::kNone) return {};
  switch (setup.request.depth) {
    case Depth::kEvents: return HotLoop<Depth::kEvents>::run(walker, end);
    case Depth::kCalls: return HotLoop<Depth::kCalls>::run(walker, end);
    case Depth::kBranches: return HotLoop<Depth::kBranches>::run(walker, end);
    case Depth::kInstructions: return HotLoop<Depth::kInstructions>::run(walker, end);
    case Depth::kCounts: return HotLoop<Depth::kCounts>::run(walker, end);
  }
  return {};
}

}  // namespace branchline::decode::pt
