#include <utility>

#include "formats/pt/flow.h"
#include "formats/pt/sync.h"

namespace branchline::formats::pt {
namespace {

using enum PacketType;
using trace::ErrorCode;
using trace::Event;
namespace branch = isa::branch;

bool is_status(PacketType type) {
  return type == kTsc || type == kTma || type == kMtc || type == kCyc || type == kCbr ||
         type == kModeExec || type == kModeTsx || type == kPip || type == kVmcs ||
         type == kMaintenance;
}

bool is_flow(PacketType type) {
  return type == kTnt || type == kTip || type == kTipEnable || type == kTipDisable ||
         type == kFup || type == kPsb || type == kOverflow || type == kTraceStop || type == kBad;
}

// Erratum BDM70: a PSB just before tracing is enabled may have a FUP that it should not.
bool enable_follows(Lookahead ahead) {
  constexpr int kPacketsToLookAt = 6;
  for (int i = 0; i < kPacketsToLookAt; ++i) {
    const PacketType type = ahead.next().type;
    if (is_flow(type)) return type == kTipEnable;
  }
  return false;
}

// Whether the next packets show that tracing is off: it is enabled, or a PSB has no address.
bool shows_tracing_off(Lookahead ahead) {
  for (;;) {
    const PacketType type = ahead.next().type;
    if (type == kTipEnable || type == kPsbEnd) return true;
    if (is_flow(type) && type != kPsb) return false;
  }
}

}  // namespace

void Flow::enter_next_span() {
  trace::Position& position = state_.reader.position;
  const size_t next = position.span + 1;
  if (next == stream_.spans.size() || stream_.spans[next].epoch != state_.epoch)
    walker_.break_off();
  position = {next, 0};
  if (position == stream_.end()) return;
  notice_gap();
  walker_.enter_span();
}

void Flow::notice_gap() {
  if (std::exchange(state_.epoch, reader_.span().epoch) == reader_.span().epoch) return;
  state_.sync = Sync::kSeekingPsb;
  state_.clock.restart(config(), reader_.span().reference);
  walker_.on_time();
}

void Flow::seek_psb() {
  const Bytes found = from_first_psb(reader_.rest());
  walker_.pass_over(reader_.rest().size() - found.size());
  reader_.skip(reader_.rest().size() - found.size());
  if (found.empty()) return;
  reader_.read();
  disable();
  state_.overflowed = false;
  state_.sync = Sync::kFollowing;
  walker_.go_to(0);
  synchronise_at_psb();
}

// The PSB's address is taken as it is, with no walk to it.
void Flow::synchronise_at_psb() {
  const bool recovering = state_.sync != Sync::kFollowing;
  uint64_t address = 0;
  const PsbEnd end = read_psb_status(address, true);
  if (end == PsbEnd::kReported) return;
  // Some collectors leave out the PSBEND before tracing is first enabled.
  if (end == PsbEnd::kCutShort && reader_.ahead().next().type != kTipEnable) {
    return take_stray_in_psb(reader_.read().type);
  }
  const bool is_running = address != 0 && !enable_follows(reader_.ahead());
  walker_.note(
      {.kind = Event::Kind::kSyncPoint, .exact = is_running, .payload = state_.psb_offset});
  if (recovering && walker_.ip() != 0) {
    state_.sync = Sync::kFollowing;
    walker_.mark({.to = walker_.ip(), .at_psb = true});
  } else {
    walker_.mark({.from = address, .flags = walker_.event_flags(), .at_psb = true});
  }
  if (is_quick() && walker_.ip() != 0) sight(walker_.ip());
}

// After branch bits or a stop, perf goes on from the PSB's address if it had one. After any other
// packet it goes on as it was.
void Flow::take_stray_in_psb(PacketType type) {
  Sync sync = state_.sync;
  if (type == kTnt || type == kTraceStop) {
    type == kTnt ? state_.clock.lose_alignment() : stop_tracing();
    sync = walker_.ip() != 0 ? Sync::kFollowing : Sync::kSeekingAddress;
  }
  walker_.fail(ErrorCode::kMismatch);
  state_.sync = sync;
}

// Reads from after a PSB to its PSBEND. A packet that has no place there is left unread.
Flow::PsbEnd Flow::read_psb_status(uint64_t& address, bool moves_there) {
  state_.last_ip = 0;
  walker_.forget_returns();
  in_psb_ = true;
  std::optional<Packet> packet;
  while ((packet = reader_.read_on()) && (is_status(packet->type) || packet->type == kFup)) {
    if (packet->type == kFup) {
      state_.enabled = true;
      if (packet->has_address()) address = address_in(*packet);
    } else if (!take_timing(*packet)) {
      take_status(*packet);
    }
  }
  in_psb_ = false;
  if (moves_there && address != 0) walker_.go_to(address);
  if (!packet) return PsbEnd::kReported;
  switch (packet->type) {
    case kPsbEnd: return PsbEnd::kComplete;
    case kBad: take_bad_packet(); return PsbEnd::kReported;
    case kOverflow: take_overflow(); return PsbEnd::kReported;
    default: reader_.unread(); return PsbEnd::kCutShort;
  }
}

// A PSB met while following. The code is first walked up to its address.
void Flow::take_psb() {
  state_.psb_offset = reader_.offset() - kPsbSize;
  const auto goal = is_quick() ? std::nullopt : address_to_reach_before_psb();
  if (goal) {
    state_.last_ip = *goal;
    if (state_.overflowed && config().errata.skd010) begin_after_overflow(*goal);
    if (walker_.ip() != *goal && !walk_to_fup(*goal)) return;
  }
  uint64_t address = 0;
  const PsbEnd end = read_psb_status(address, is_quick());
  if (end == PsbEnd::kReported) return;
  if (end == PsbEnd::kCutShort) {
    state_.clock.lose_alignment();
    if (goal) {
      reader_.read();
      walker_.fail(ErrorCode::kMismatch);
    }
    return;
  }
  walker_.go_to(walker_.ip());  // the stated mode takes effect
  walker_.note({.kind = Event::Kind::kSyncPoint, .payload = state_.psb_offset});
  walker_.mark({.from = address,
                .flags = walker_.event_flags(),
                .known_ip = is_quick() && address != 0,
                .at_psb = true});
}

std::optional<uint64_t> Flow::address_to_reach_before_psb() const {
  if (!config().branches) return std::nullopt;
  Lookahead ahead = reader_.ahead();
  const auto next_other = [&ahead] {
    Packet packet = ahead.next();
    while (is_status(packet.type)) packet = ahead.next();
    return packet;
  };
  const Packet fup = next_other();
  if (fup.type != kFup || !fup.has_address()) return std::nullopt;
  if (next_other().type == kPsbEnd && enable_follows(ahead)) return std::nullopt;
  // A PSB resets compression. perf expands this address against the one before, and goes astray.
  return expand_address(fup.detail, fup.payload, 0);
}

// After an error, the next packet with an address is enough to go on.
void Flow::seek_address(const Packet& packet) {
  const bool needs_whole = state_.sync == Sync::kSeekingWholeAddress;
  if (needs_whole) {
    state_.last_ip = 0;
    walker_.go_to(0);
  }
  state_.wait_hint = state_.power_entry = std::nullopt;
  state_.overflowed = false;
  if (!config().branches) {
    reader_.unread();
    state_.sync = Sync::kFollowing;
    return;
  }
  switch (packet.type) {
    case kBad: return take_bad_packet();
    case kOverflow: return take_overflow();
    case kTraceStop: return stop_tracing();
    case kPsb: state_.psb_offset = reader_.offset() - kPsbSize; return synchronise_at_psb();
    case kTip: state_.enabled = true; break;
    case kTipEnable: enable(); break;
    case kTipDisable: disable(); break;
    case kFup: break;
    default:
      if (!take_timing(packet)) take_status(packet);
      return;
  }
  const bool whole = packet.detail == kSignExtended || packet.detail == kWholeAddress;
  if (needs_whole ? whole : packet.has_address()) walker_.go_to(address_in(packet));
  if (walker_.ip() != 0) resume_at(packet.type == kTipDisable ? branch::kTraceEnd : 0);
}

// Trace begins at the current address.
void Flow::resume_at(isa::BranchFlags flags) {
  state_.sync = Sync::kFollowing;
  flags |= branch::kBranch | branch::kTraceBegin;
  walker_.mark({.to = walker_.ip(), .flags = flags, .branch = true});
  if (is_quick()) sight(walker_.ip());
}

void Flow::take_overflow() {
  state_.transaction = 0;
  state_.wait_hint = state_.power_entry = std::nullopt;
  walker_.on_time();
  walker_.fail(ErrorCode::kOverflow);
  walker_.go_to(0);
  state_.sync = Sync::kFollowing;
  state_.enabled = false;
  state_.overflowed = true;
}

void Flow::begin_after_overflow(uint64_t address) {
  state_.overflowed = false;
  state_.enabled = true;
  walker_.go_to(address);
  resume_at(0);
}

// Whether an erratum explains the packet, which has then been dealt with.
bool Flow::repair_after_overflow(const Packet& packet) {
  const Errata& errata = config().errata;
  if (packet.type == kTipDisable && (errata.apl11 || errata.skd010)) {
    address_in(packet);
    return true;
  }
  if (packet.type == kFup && errata.apl12 && shows_tracing_off(reader_.ahead())) {
    address_in(packet);
    return true;
  }
  if (!errata.skd010) return false;
  // The FUP was dropped, so the first address that comes has to do.
  if (packet.type == kTip && packet.has_address()) begin_after_overflow(address_in(packet));
  return packet.type == kTip || packet.type == kTnt;
}

}  // namespace branchline::formats::pt
