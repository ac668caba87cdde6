#include "formats/pt/flow.h"

#include "formats/pt/pebs.h"

namespace branchline::formats::pt {
namespace {

using enum PacketType;
using isa::Exit;
using trace::ErrorCode;
using trace::Event;
using Reached = Walker::Reached;
namespace branch = isa::branch;

isa::InstructionSet stated_set(const Packet& mode) {
  using enum isa::InstructionSet;
  constexpr isa::InstructionSet kSets[] = {kX86Bits16, kX86Bits64, kX86Bits32};
  return kSets[mode.payload & 3];
}

uint8_t stated_transaction(const Packet& mode) { return mode.payload & 3; }

}  // namespace

Flow::Flow(const Setup& setup, const trace::Stream& stream, State& state, trace::Batch& batch)
    : setup_(setup),
      stream_(stream),
      state_(state),
      reader_(stream, setup.config.errata, state.reader),
      walker_(setup, stream, state, batch) {}

void Flow::run(trace::Position end) {
  const trace::Position& position = state_.reader.position;
  if (position < end) notice_gap();  // a live stream may have ended here before
  while (position < end) {
    if (state_.sync == Sync::kFollowing && !is_quick() && !state_.overflowed) {
      const size_t limit = position.span == end.span ? end.offset : reader_.span().bytes.size();
      take_bits(run_hot_loop(walker_, setup_, limit));
      if (position >= end) break;
    }
    if (reader_.rest().empty()) {
      enter_next_span();
    } else if (state_.sync == Sync::kSeekingPsb) {
      seek_psb();
    } else if (state_.sync != Sync::kFollowing) {
      const size_t before = reader_.rest().size();
      const Packet packet = reader_.read();
      if (packet.type != kPsb) walker_.pass_over(before - reader_.rest().size());
      seek_address(packet);
    } else if (is_quick()) {
      follow_quickly(reader_.read());
    } else {
      follow(reader_.read());
    }
  }
  walker_.finish();
}

void Flow::follow(const Packet& packet) {
  if (packet.type == kPad) return;
  // With a threshold, a cycle count is true only of the packet right after it.
  if (config().cyc_threshold != 0 && !reader_.followed_cyc()) state_.cycles.fresh = false;
  if (state_.overflowed && repair_after_overflow(packet)) return;
  switch (packet.type) {
    case kBad: return take_bad_packet();
    case kTnt: return take_bits({BranchBits(packet.payload)});
    case kTip: return take_tip(packet);
    case kTipEnable: return take_enable(packet);
    case kTipDisable: return take_disable(packet);
    case kFup: return take_fup(packet, {});
    case kPsb: return take_psb();
    case kOverflow: return take_overflow();
    case kTraceStop: return stop_tracing();
    case kModeTsx: return take_transaction(packet);
    case kBlockBegin: return take_pebs_record(packet);
    case kModeExec:
      take_status(packet);
      // After an overflow, the FUP says where trace resumes.
      if (!state_.overflowed) bind_next_fup({.bound = true});
      return;
    case kCbr:
      take_timing(packet);
      if (state_.reported_ratio != state_.clock.core_ratio) {
        walker_.mark({.from = walker_.ip(), .flags = walker_.event_flags()});
      }
      return;
    default:
      if (!take_timing(packet) && !take_status(packet)) take_event(packet);
  }
}

bool Flow::take_timing(const Packet& packet) {
  Clock& clock = state_.clock;
  CycleCounter& cycles = state_.cycles;
  const bool counting = setup_.request.cycles != trace::Request::Cycles::kNone;
  bool timed = false;
  switch (packet.type) {
    case kTsc:
      timed = clock.on_tsc(packet.payload, reader_.span().reference, reader_.followed_cyc());
      break;
    case kTma:
      if (clock.on_tma(config(), packet.payload, packet.detail) && counting) {
        // Outside a PSB, a TMA follows a sleep, in which no cycles passed.
        state_.enabled && !in_psb_ ? cycles.start(clock.now)
                                   : cycles.reach(clock.now, state_.enabled);
      }
      break;
    case kMtc:
      timed = clock.on_mtc(config(), packet.payload, reader_.followed_cyc(), reader_.ahead());
      if (timed && counting) cycles.reach(clock.now, state_.enabled);
      break;
    case kCyc:
      timed = clock.on_cyc(packet.payload);
      if (counting) cycles.add(packet.payload, state_.enabled);
      break;
    case kCbr:
      if (clock.on_cbr(config(), packet.payload) && counting && config().nominal_ratio != 0) {
        cycles.cycles_per_tick = static_cast<double>(clock.core_ratio) / config().nominal_ratio;
        if (state_.enabled) cycles.start(clock.now);
      }
      break;
    default: return false;
  }
  if (timed) walker_.on_time();
  return true;
}

bool Flow::take_status(const Packet& packet) {
  switch (packet.type) {
    case kModeExec: state_.next_set = stated_set(packet); return true;
    case kModeTsx: state_.transaction = stated_transaction(packet); return true;
    case kPip: state_.next_guest = (packet.payload & 1) != 0; return true;
    case kPad:
    case kVmcs:
    case kMaintenance: return true;
    default: return false;
  }
}

void Flow::distrust_status() {
  state_.transaction = 0;
  state_.clock.lose_alignment();
}

void Flow::take_bad_packet() {
  distrust_status();
  walker_.fail(ErrorCode::kBadPacket);
}

void Flow::take_bits(UnusedBits unused) {
  BranchBits& bits = unused.bits;
  while (!bits.empty()) {
    const Reached reached = walker_.walk({.emulated_write = true});
    if (reached == Reached::kError) return;
    if (reached == Reached::kGoal) {
      take_emulated_write(unused);
      continue;
    }
    const Exit exit = walker_.block().exit;
    if (exit == Exit::kConditional) {
      walker_.take_conditional(bits.front());
    } else if (exit != Exit::kReturn) {
      if (!take_deferred_tip(unused.begun)) return;
      continue;
    } else if (!config().return_compression || !bits.front() || !walker_.take_return()) {
      return walker_.contradict();
    }
    bits.pop();
    unused.begun = true;
  }
}

// To fill a TNT packet, the hardware may hold back the target of a branch in its midst.
bool Flow::take_deferred_tip(bool begun) {
  const auto packet = reader_.read_on();
  if (!packet) return false;
  if (packet->type == kTip && packet->has_address()) {
    walker_.take_indirect(address_in(*packet), 0, !begun);
    return true;
  }
  if (packet->type == kBad) {  // the target may still come after it
    distrust_status();
    walker_.contradict(ErrorCode::kBadPacket);
    return true;
  }
  reader_.unread();
  walker_.contradict();
  return false;
}

void Flow::take_emulated_write(UnusedBits unused) {
  uint64_t value = 0;
  Lookahead ahead = reader_.ahead();
  for (int missing = 64; missing > 0; --missing) {
    while (unused.bits.empty()) {
      const Packet packet = ahead.next();
      const PacketType type = packet.type;
      if (type == kBad || type == kTip || type == kTipEnable || type == kTipDisable ||
          type == kOverflow || type == kTraceStop) {
        return walker_.fail(ErrorCode::kBrokenPtwrite);
      }
      if (type == kTnt) unused.bits = BranchBits(packet.payload);
    }
    value = value << 1 | (unused.bits.front() ? 1 : 0);
    unused.bits.pop();
  }
  walker_.note({.kind = Event::Kind::kWrite, .payload = value});
  walker_.mark({.from = walker_.ip(), .flags = walker_.event_flags(), .lags = !unused.begun});
}

void Flow::take_tip(const Packet& packet) {
  uint64_t target = address_in(packet);
  if (config().errata.bdm64 && state_.transaction == State::kInTransaction) {
    // The abort's own FUP tells where the branch really went.
    Lookahead ahead = reader_.ahead();
    const Packet mode = ahead.next_untimed();
    const Packet fup = ahead.next_untimed();
    if (mode.type == kModeTsx && stated_transaction(mode) == State::kAborted && fup.type == kFup &&
        fup.has_address()) {
      target = expand_address(fup.detail, fup.payload, state_.last_ip);
    }
  }
  if (walker_.walk({}) == Reached::kError) return;
  if (walker_.block().exit == Exit::kConditional) return walker_.contradict();
  walker_.take_indirect(target, 0);
}

void Flow::take_enable(const Packet& packet) {
  enable();
  if (!packet.has_address()) return;
  walker_.go_to(address_in(packet));
  resume_at(0);
}

void Flow::take_disable(const Packet& packet) {
  const uint64_t target = address_in(packet);
  const Reached reached = walker_.walk({.disabling = true, .disabled_at = target});
  if (reached == Reached::kError) return;
  if (reached == Reached::kDecision) {
    if (walker_.block().exit != Exit::kConditional) {
      walker_.take_indirect(target, branch::kTraceEnd);
    } else if (!walker_.take_exit(target)) {
      return walker_.contradict();
    }
  }
  disable();
}

void Flow::take_event(const Packet& packet) {
  std::optional<Event> event;
  const auto make = [&](Event::Kind kind) {
    event = {.kind = kind, .exact = packet.binds_fup, .payload = packet.payload};
  };
  switch (packet.type) {
    case kMwait: state_.wait_hint = packet.payload; return;
    case kPowerEntry:
      if (!state_.wait_hint) {
        make(Event::Kind::kPowerEntry);
        break;
      }
      state_.power_entry = packet.payload;
      return;
    case kPtwrite: make(Event::Kind::kWrite); break;
    case kExecStop: make(Event::Kind::kStopped); break;
    case kPowerExit: make(Event::Kind::kPowerExit); break;
    default: break;
  }
  if (packet.binds_fup) {
    bind_next_fup({.bound = true, .event = event});
  } else if (event) {
    // With tracing off, no FUP will come for a sleep that is waiting for one.
    if (packet.type == kExecStop && !state_.enabled) note_bound_events({});
    walker_.note(*event);
    walker_.mark({.from = walker_.ip(), .flags = walker_.event_flags()});
  }
}

// It is read in one go, so that no seam falls into it.
void Flow::take_pebs_record(const Packet& first) {
  PebsRecord record;
  std::optional<Packet> packet = first;
  for (; packet && packet->type != kBlockEnd; packet = reader_.read_on()) {
    if (packet->type == kBlockBegin || packet->type == kBlockItem) {
      record.take(*packet);
    } else if (packet->type == kFup || packet->type == kBad || state_.reader.item_size == 0) {
      return reader_.unread();  // the record was cut short
    } else if (!take_timing(*packet)) {
      take_event(*packet);
      if (state_.sync != Sync::kFollowing) return;
    }
  }
  if (!packet) return;
  const std::vector<Event> sample = record.events();
  if (packet->binds_fup && bind_next_fup({.bound = true, .sample = sample})) return;
  for (const Event& event : sample) walker_.note(event);
  walker_.mark({.from = walker_.ip(), .flags = walker_.event_flags()});
}

void Flow::take_transaction(const Packet& packet) {
  const uint8_t transaction = stated_transaction(packet);
  const Binding binding{.bound = transaction != State::kAborted,
                        .event = Event{.kind = Event::Kind::kTransaction},
                        .transaction = transaction};
  if (!state_.enabled) {
    state_.transaction = transaction;
  } else if (!bind_next_fup(binding)) {
    state_.transaction = transaction & State::kInTransaction;
  }
}

bool Flow::bind_next_fup(const Binding& binding) {
  const auto packet = reader_.read_on();
  if (!packet) return false;
  if (packet->type != kFup) {
    reader_.unread();
    return false;
  }
  take_fup(*packet, binding);
  return true;
}

void Flow::take_fup(const Packet& packet, const Binding& binding) {
  if (!packet.has_address()) return;
  const uint64_t address = address_in(packet);
  const bool tracing = config().branches && state_.enabled;
  const bool standalone = binding.bound || state_.wait_hint || !tracing;
  if (tracing && !is_quick()) {
    if (!walk_to_fup(address)) return;
    if (standalone) walker_.go_to(walker_.ip());
  } else {
    walker_.go_to(address);
    state_.last_branch = {};
  }
  const bool has_events = note_bound_events(binding);
  if (!standalone) {
    // Erratum SKD022: a VM entry that turns tracing off looks as if it had been interrupted.
    const bool enters_guest =
        reader_.ahead().next_untimed().type == kTipDisable && walker_.is_at_vm_entry();
    if (!enters_guest || has_events || is_quick()) take_interrupt();
    return;
  }
  if (state_.overflowed && !has_events && !state_.enabled) return begin_after_overflow(address);
  state_.overflowed = false;
  if (has_events || is_quick()) {
    const bool flagged = binding.transaction || (tracing && !is_quick());
    walker_.mark({.from = walker_.ip(),
                  .flags = flagged ? walker_.transaction_flag() : isa::BranchFlags{0},
                  .known_ip = is_quick()});
  }
}

bool Flow::walk_to_fup(uint64_t address) {
  const Reached reached = walker_.walk({.address = address});
  if (reached != Reached::kDecision) return reached == Reached::kGoal;
  const trace::Block& block = walker_.block();
  if (config().errata.fup_names_next && block.exit != Exit::kConditional &&
      address == walker_.branch_address() + block.instruction(block.last()).size()) {
    walker_.stop_at_branch();
    return true;
  }
  walker_.contradict();
  return false;
}

bool Flow::note_bound_events(const Binding& binding) {
  const bool any = binding.bound || binding.event || state_.wait_hint;
  if (state_.wait_hint) {
    walker_.note({.kind = Event::Kind::kWaitHint, .payload = *state_.wait_hint});
  }
  if (state_.power_entry) {
    walker_.note({.kind = Event::Kind::kPowerEntry, .payload = *state_.power_entry});
  }
  state_.wait_hint = state_.power_entry = std::nullopt;
  if (binding.event) walker_.note(*binding.event);
  for (const Event& event : binding.sample) walker_.note(event);
  if (binding.transaction) state_.transaction = *binding.transaction;
  return any;
}

// The FUP said where execution was interrupted. The TIP that follows says where it went on.
void Flow::take_interrupt() {
  const bool aborted = state_.transaction == State::kAborted;
  if (aborted) state_.transaction = 0;
  if (!is_quick()) walker_.notice_endless_loop();
  std::optional<Packet> packet;
  do {
    packet = reader_.read_on();
    if (!packet) return;
  } while (packet->type != kTsc && packet->type != kTma && packet->type != kModeTsx &&
           (take_timing(*packet) || take_status(*packet)));

  const PacketType type = packet->type;
  if (type == kBad) return take_bad_packet();
  if (type == kOverflow) return take_overflow();
  if (type != kTip && type != kTipEnable && type != kTipDisable) {
    reader_.unread();
    return walker_.fail(ErrorCode::kMismatch);
  }
  const bool left_guest = state_.guest && !state_.next_guest;
  const uint64_t from = type == kTipEnable || state_.guest ? 0 : walker_.ip();
  const uint64_t to = address_in(*packet);
  if (to != 0) walker_.go_to(to);

  isa::BranchFlags flags = branch::kBranch;
  if (aborted) {
    flags |= branch::kAbort;
  } else if (to == 0) {
    flags |= branch::kAsync | branch::kTraceEnd;
  } else {
    flags |= branch::kAsync | branch::kCall | (left_guest ? branch::kVmExit : branch::kInterrupt);
  }
  if (type == kTipDisable) flags |= branch::kTraceEnd;
  if (type == kTipEnable) flags |= branch::kTraceBegin;
  walker_.mark({.from = from, .to = to, .flags = flags, .branch = true, .known_ip = is_quick()});
  if (type == kTipDisable) disable();
  if (type == kTipEnable) enable();
  if (is_quick() && to != 0) sight(to);
}

// 0 if the packet has none.
uint64_t Flow::address_in(const Packet& packet) {
  if (!packet.has_address()) return 0;
  state_.last_ip = expand_address(packet.detail, packet.payload, state_.last_ip);
  return state_.last_ip;
}

void Flow::enable() {
  state_.enabled = true;
  state_.overflowed = false;
  if (setup_.request.cycles != trace::Request::Cycles::kNone) state_.cycles.start(state_.clock.now);
}

void Flow::disable() {
  state_.enabled = false;
  walker_.on_pause();
}

void Flow::stop_tracing() {
  disable();
  distrust_status();
}

}  // namespace branchline::formats::pt
