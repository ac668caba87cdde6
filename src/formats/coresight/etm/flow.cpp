#include "formats/coresight/etm/flow.h"

#include <algorithm>
#include <utility>

#include "formats/coresight/etm/hot_loop.h"

namespace branchline::formats::coresight::etm {
namespace {

using Kind = Packet::Kind;
using Sync = FlowState::Sync;
using trace::ErrorCode;

// Far more than any trace unit keeps open, and a bound on what damaged trace can cost.
constexpr size_t kMostSpeculative = 1024;

Walker::Exception exception_of(uint64_t type) {
  constexpr uint64_t kCall = 2;
  // Reset, debug halt, system error, breakpoint, watchpoint, IRQ and FIQ, as perf sorts them.
  constexpr uint64_t kInterrupts = 1 << 0 | 1 << 1 | 1 << 4 | 1 << 6 | 1 << 7 | 1 << 14 | 1 << 15;
  if (type == kCall) return Walker::Exception::kCall;
  return type < 16 && (kInterrupts >> type & 1) != 0 ? Walker::Exception::kInterrupt
                                                     : Walker::Exception::kFault;
}

uint32_t weight_of(const Packet& element, const Unit& unit) {
  switch (element.kind) {
    case Kind::kAtoms: return element.atoms.count;
    case Kind::kException:
    case Kind::kSourceAddress:
    case Kind::kSkip:
    case Kind::kReset: return 1;
    case Kind::kTransactionStart: return unit.transactions_speculate() ? 1 : 0;
    default: return 0;
  }
}

}  // namespace

size_t Flow::run(Bytes trace, size_t from, size_t size) {
  trace_ = trace;
  from_ = from;
  end_ = size;
  for (offset_ = 0; offset_ < end_;) {
    if (state_.sync == Sync::kSeeking) {
      const size_t sync = find_sync(trace_, offset_, end_);
      walker_.read(sync - std::exchange(offset_, sync));
      if (offset_ == end_) break;
    }
    const size_t start = offset_;
    const Packet packet = read_packet(trace_, offset_, unit_, state_.compression);
    walker_.read(offset_ - start);
    state_.sync == Sync::kSynced ? take(packet) : await_info(packet);
  }
  return from + offset_;
}

void Flow::await_info(const Packet& packet) {
  if (packet.kind == Kind::kSync) state_.sync = Sync::kAwaitingInfo;
  if (packet.kind == Kind::kBad) state_.sync = Sync::kSeeking;
  if (packet.kind != Kind::kTraceInfo) return;
  state_.sync = Sync::kSynced;
  // Later commits and cancellations count these too, though they were not seen.
  const uint32_t unseen = std::min<uint64_t>(packet.value, unit_.speculation_depth());
  if (unseen != 0) state_.speculation.add({}, unseen);
}

void Flow::take(const Packet& packet) {
  switch (packet.kind) {
    case Kind::kIgnored: return;
    case Kind::kBad: walker_.fail(ErrorCode::kBadPacket); return lose_sync();
    case Kind::kOverflow: walker_.fail(ErrorCode::kOverflow); return lose_sync();
    case Kind::kDiscard: walker_.break_off(); return lose_sync();
    case Kind::kCommit: return commit(packet.commits);
    case Kind::kCancel:
      if (packet.atoms.count != 0) {
        state_.speculation.add({.kind = Kind::kAtoms, .atoms = packet.atoms}, packet.atoms.count);
      }
      state_.speculation.cancel(packet.value);
      if (packet.mispredicted) state_.speculation.mispredict();
      return commit(0);
    case Kind::kCycles: commit(packet.commits); break;
    case Kind::kException:
    case Kind::kSkip:
      if (packet.address) break;
      state_.incomplete = packet;
      return;
    case Kind::kPlace:
      if (!state_.incomplete || !packet.address) break;
      state_.incomplete->address = packet.address;
      state_.incomplete->context = packet.context;
      return add(*std::exchange(state_.incomplete, std::nullopt));
    case Kind::kAtoms: state_.incomplete.reset(); break;
    default: break;
  }
  add(packet);
}

void Flow::add(const Packet& element) {
  if (unit_.speculation_depth() == 0) return apply(element);
  state_.speculation.add(element, weight_of(element, unit_));
  commit(0);
  if (state_.speculation.size() > kMostSpeculative) take({.kind = Kind::kBad});
}

// What exceeds the unit's depth is committed without a packet that says so.
void Flow::commit(uint32_t count) {
  const uint32_t depth = state_.speculation.depth();
  count = std::max(count, depth - std::min(depth, unit_.speculation_depth()));
  while (const std::optional<Packet> element = state_.speculation.take(count)) apply(*element);
}

void Flow::apply(const Packet& element) {
  switch (element.kind) {
    case Kind::kAtoms: return take_atoms(element.atoms);
    case Kind::kPlace:
      if (element.address) walker_.go_to(*element.address);
      return take_context(element);
    case Kind::kTimestamp: return walker_.take_timestamp(element.value);
    case Kind::kCycles: return walker_.take_cycles(element.value);
    case Kind::kTraceInfo: return walker_.take_trace_info();
    case Kind::kTraceOn: walker_.break_off(); return look_ahead_for_time();
    case Kind::kException:
      if (element.at_target) take_context(element);
      walker_.take_exception(exception_of(element.value), *element.address, !element.at_target);
      return take_context(element);
    case Kind::kExceptionReturn: return walker_.take_exception_return();
    case Kind::kSourceAddress: return walker_.run_through(*element.address, true);
    case Kind::kSkip: walker_.skip(element.value, *element.address); return take_context(element);
    case Kind::kTransactionFailure: return walker_.abort_transaction();
    case Kind::kReset: return walker_.break_off();
    default: return;
  }
}

void Flow::take_atoms(Atoms atoms) {
  // Packets that may yet be cancelled are not for the hot loop.
  const Packets packets{trace_, offset_, unit_.speculation_depth() == 0 ? end_ : 0,
                        state_.compression};
  while (atoms.count != 0) {
    if (!walker_.begin_range()) return walker_.pass_missing_code(packets);
    if (is_plain(walker_.block())) {
      atoms = run_hot_loop(walker_, setup_, atoms, packets);
    } else {
      walker_.take_atom((atoms.bits & 1) != 0);
      atoms.drop(1);
    }
  }
}

void Flow::take_context(const Packet& element) {
  if (element.context && walker_.set_context(*element.context)) look_ahead_for_time();
}

// A timestamp follows what it describes. After a pause the last one may be far too old, and would
// choose the wrong maps, so the next one is used.
void Flow::look_ahead_for_time() {
  if (!unit_.has_timestamps()) return;
  if (const uint64_t queued = state_.speculation.first_timestamp())
    return walker_.advance_time(queued);
  if (const size_t here = from_ + offset_; here >= ahead_.offset) {
    ahead_ = source_.next_timestamp(span_, here, state_.compression);
  }
  walker_.advance_time(ahead_.timestamp);
}

void Flow::lose_sync() {
  state_ = {.compression = {.timestamp = state_.compression.timestamp}};
  walker_.forget_context();
}

}  // namespace branchline::formats::coresight::etm
