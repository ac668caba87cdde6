#include "formats/pt/hot_loop.h"

#include <algorithm>

#include "formats/pt/reading.h"
#include "formats/pt/replay.h"

namespace branchline::formats::pt {

using isa::Exit;
using trace::Depth;
using trace::LoadedBlock;
using trace::Step;

// Reads the packets and keeps the return stack.
template <Depth kDepth, bool kSprints>
class HotLoop {
 public:
  // Every call is inlined, or the members would have to stay in memory.
  [[gnu::flatten]] static UnusedBits run(Walker& walker, size_t end) {
    UnusedBits unused;
    ReaderState& reader = walker.state_.reader;
    const Bytes bytes = walker.stream_.spans[reader.position.span].bytes;
    const size_t safe = bytes.size() - std::min(bytes.size(), kLongestPacket);
    const Packets packets{bytes, bytes.data() + std::min(end, safe)};
    const uint8_t* const start = bytes.data() + reader.position.offset;
    if (start >= packets.limit || reader.item_size != 0) return unused;

    Cursor cursor{start, reader.after_cyc ? start : nullptr};
    if (can_start(walker)) {
      HotLoop loop(walker, packets, cursor);
      loop.follow(bytes.data() + safe, unused);
      loop.give_back_returns();
      loop.stepper_.finish();
      cursor = loop.cursor_;
    } else if (pass_timing(walker.setup_.config, packets, cursor, walker.state_.clock)) {
      walker.on_time();
    }
    reader.position.offset = cursor.at - bytes.data();
    reader.after_cyc = cursor.follows_cyc();
    walker.out_.batch().tuned_bytes += cursor.at - start;
    return unused;
  }

 private:
  static constexpr bool kCountsBranchRanges = kSprints && kDepth == Depth::kBranches;
  static constexpr size_t kMostPerPacket = Stepper<kDepth>::kMostPerPacket;

  static bool can_start(const Walker& walker) {
    const State& state = walker.state_;
    const StepTime& time = state.time;
    return time.started && time.shown <= time.horizon && time.settled <= state.clock.now &&
           state.clock.now < walker.out_.valid_until() && state.transaction == 0 &&
           state.set == state.next_set && !state.guest && !state.next_guest;
  }

  HotLoop(Walker& walker, const Packets& packets, Cursor cursor)
      : walker_(walker),
        state_(walker.state_),
        packets_(packets),
        cursor_(cursor),
        stepper_(walker) {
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

  // Deferred TIPs belong to their TNT, so they may begin anywhere before `safe`.
  void follow(const uint8_t* safe, UnusedBits& unused) {
    const uint8_t*& at = cursor_.at;
    while (at < packets_.limit && has_room()) {
      BranchBits bits;
      if constexpr (kSprints) {
        if (may_sprint()) bits = sprint();
        if (bits.empty() && at >= packets_.limit) break;
      }
      const bool begun = !bits.empty();
      if (!begun) {
        const uint8_t header = *at;
        if (is_short_tnt(header)) {
          bits = BranchBits(header >> 1);
          ++at;
        } else if (header == 0) {
          at = after_pads(at, packets_);
          continue;
        } else if (is_long_tnt(at)) {
          bits = long_tnt_bits(at);
          at += 8;
          if (bits.empty()) continue;
        } else if (take_other(header)) {
          continue;
        } else {
          break;
        }
      }
      if (!take_bits({bits, begun}, safe, unused)) break;
    }
  }

  bool take_other(uint8_t header) {
    const uint8_t* const start = cursor_.at;
    if (is_tip(header)) {
      pass_direct_branches();
      return take_tip(start);
    }
    if (is_short_cyc(start)) {
      const bool timed = state_.clock.on_cyc(read_short_cyc(cursor_.at));
      cursor_.cyc_end = cursor_.at;
      return !timed || stepper_.take_time();
    }
    if (header == kMtcHeader) {
      return !pass_timing(config(), packets_, cursor_, state_.clock) || stepper_.take_time();
    }
    if ((header & kOpcodeMask) == kTipDisableOpcode) return take_disable();
    if ((header & kOpcodeMask) == kTipEnableOpcode) return take_enable();
    if (!is_host_pip(start)) return false;
    cursor_.at += 8;
    return true;
  }

  // Branch ranges are counted whole, so a sprint has to start where one does.
  bool may_sprint() const {
    const uint8_t* const at = cursor_.at;
    return (!kCountsBranchRanges || stepper_.is_at_branch_range_start()) &&
           (is_short_tnt(*at) || is_tip(*at) || is_long_tnt(at)) &&
           walker_.setup_.sprint->is_rested();
  }

  // Returns what it left of its last TNT packet.
  BranchBits sprint() {
    Sprint& sprint = *walker_.setup_.sprint;
    if (!sprint.start(stepper_.here, kCountsBranchRanges && stepper_.has_returned(),
                      walker_.view_)) {
      return {};
    }
    give_back_returns();
    const Returns returns{walker_.returns_, walker_.return_count_};
    Reading reading{cursor_, state_.last_ip, state_.clock};
    const bool takes_pauses = walker_.resumes_plainly();
    for (bool more = true; more;) {
      more =
          sprint.run({packets_, walker_.out_.valid_until(), stepper_.instructions(), takes_pauses},
                     reading, returns);
      Replay(sprint, stepper_).run();
      state_.clock = reading.clock;
      if (!sprint.last_run().pauses.empty()) state_.enabled = true;
    }
    state_.last_ip = reading.last_ip;
    cursor_ = reading.cursor;
    sprint.stop(returns);
    borrow_returns();
    stepper_.make_room();
    if constexpr (kCountsBranchRanges) {
      const GraphRef end = sprint.last_run().log.back();
      const Graph::Node& node = sprint.graph().node_of(end);
      stepper_.add({.to = sprint.graph().place_of(end).bias + node.branch_range_start->offset,
                    .flags = node.after_return ? isa::branch::kReturn : isa::BranchFlags{},
                    .kind = Step::Kind::kCounted});
      stepper_.make_room();
    }
    return reading.unused;
  }

  bool take_bits(UnusedBits all, const uint8_t* safe, UnusedBits& unused) {
    BranchBits bits = all.bits;
    do {
      const LoadedBlock place = stepper_.here;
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
        const bool begun = all.begun || bits.size() != all.bits.size();
        if (begun && may_defer_tip(exit) && take_deferred_tip(safe)) continue;
        unused = {bits, begun};
        return false;
      }
      bits.pop();
    } while (!bits.empty());
    return true;
  }

  bool can_return(LoadedBlock place) const {
    return return_top_ != return_bottom_ && config().return_compression &&
           !stepper_.enters_user_space(place, return_top_[-1].address());
  }

  // There may be any number of these for one TNT packet, so each needs room of its own.
  bool take_deferred_tip(const uint8_t* safe) {
    const uint8_t* at = cursor_.at;
    while (at < safe && *at == 0) ++at;
    if (at >= safe || !is_tip(*at) || !has_room() || !take_tip(at)) return false;
    if constexpr (kSprints) walker_.setup_.sprint->note_deferred_tip();
    return true;
  }

  void pass_direct_branches() {
    while (stepper_.here.block->plain_exit == Exit::kJump ||
           stepper_.here.block->plain_exit == Exit::kCall) {
      take_direct();
    }
  }

  static bool needs_tip(Exit exit) { return exit >= Exit::kReturn && exit <= Exit::kFar; }
  // Not an undecoded block: another worker may find it to be a return before we look again.
  static bool may_defer_tip(Exit exit) { return exit != Exit::kReturn && needs_tip(exit); }

  void use_return_stack(LoadedBlock place) {
    const Exit exit = place.block->plain_exit;
    *return_top_ = place.next(false);
    return_top_ += exit == Exit::kIndirectCall ? 1 : 0;
    return_top_ -= exit == Exit::kReturn && return_top_ != return_bottom_ ? 1 : 0;
  }

  LoadedBlock place_of(uint64_t address) const {
    const auto& recent = walker_.setup_.blocks.recent(address);
    const bool known = recent.address == address && recent.view_key == walker_.view_.key();
    return known ? recent.place : LoadedBlock::at(address);
  }

  bool take_tip(const uint8_t* packet) {
    const LoadedBlock place = stepper_.here;
    const uint64_t target = address_at(packet, state_.last_ip);
    if (!needs_tip(place.block->plain_exit) || target == 0) return false;
    if (stepper_.enters_user_space(place, target)) [[unlikely]] {
      if (!stepper_.can_estimate(place.block->count)) return false;
      stepper_.template leave_kernel<true>(place_of(target));
    } else {
      stepper_.here = place_of(target);
      stepper_.template decide<false>(place, true);
    }
    use_return_stack(place);
    state_.last_ip = target;
    cursor_.at = packet + size_with_address(*packet);
    return true;
  }

  bool take_disable() {
    const size_t size = size_of_plain_disable(config(), *cursor_.at);
    if (size == 0) return false;
    const bool filters = !config().filters.empty();
    const uint64_t stated = size > 1 ? address_at(cursor_.at, state_.last_ip) : 0;
    uint64_t target = stated;
    for (;; take_direct()) {
      const LoadedBlock place = stepper_.here;
      const Exit exit = place.block->plain_exit;
      if (exit == Exit::kJump || exit == Exit::kCall) {
        if (!filters || !walker_.leaves_traced_range(place.next(true).address(), 0)) continue;
        target = place.next(true).address();
      } else if (!needs_tip(exit)) {
        return false;
      }
      if (target != 0 && stepper_.enters_user_space(place, target)) return false;
      use_return_stack(place);
      return_top_ += exit == Exit::kCall ? 1 : 0;
      stepper_.template pause<true>(place, target);
      break;
    }
    if (size > 1) state_.last_ip = stated;
    cursor_.at += size;
    return true;
  }

  bool take_enable() {
    if (kAddressBytes[*cursor_.at >> 5] <= 0) return false;
    const uint64_t address = address_at(cursor_.at, state_.last_ip);
    if (address == 0 || !walker_.resumes_plainly() || !stepper_.can_estimate(0)) return false;
    stepper_.template resume<true>(place_of(address));
    state_.last_ip = address;
    cursor_.at += size_with_address(*cursor_.at);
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
  const Packets packets_;
  Cursor cursor_;
  Stepper<kDepth> stepper_;
  LoadedBlock* return_bottom_ = nullptr;
  LoadedBlock* return_top_ = nullptr;
  LoadedBlock* return_limit_ = nullptr;
};

namespace {

template <Depth kDepth>
UnusedBits run_at(Walker& walker, const Setup& setup, size_t end) {
  return setup.sprint != nullptr ? HotLoop<kDepth, true>::run(walker, end)
                                 : HotLoop<kDepth, false>::run(walker, end);
}

}  // namespace

UnusedBits run_hot_loop(Walker& walker, const Setup& setup, size_t end) {
  const trace::Request& request = setup.request;
  if (request.cycles != trace::Request::Cycles::kNone ||
      request.path == trace::Request::Path::kGeneral) {
    return {};
  }
  switch (request.depth) {
    case Depth::kEvents: return run_at<Depth::kEvents>(walker, setup, end);
    case Depth::kCalls: return HotLoop<Depth::kCalls, false>::run(walker, end);
    case Depth::kBranches: return run_at<Depth::kBranches>(walker, setup, end);
    case Depth::kInstructions: return run_at<Depth::kInstructions>(walker, setup, end);
    case Depth::kCounts: return run_at<Depth::kCounts>(walker, setup, end);
  }
  return {};
}

}  // namespace branchline::formats::pt
