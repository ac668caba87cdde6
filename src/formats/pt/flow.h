#pragma once

#include <optional>
#include <span>

#include "formats/pt/hot_loop.h"
#include "formats/pt/packet_reader.h"
#include "formats/pt/state.h"
#include "formats/pt/walker.h"

namespace branchline::formats::pt {

// Decodes one chunk: gives each packet its meaning, and tells the walker where the code went.
//
//   flow.cpp         the packets of a trace that is being followed
//   flow_sync.cpp    PSBs, and finding the way after a gap, an overflow or an error
//   flow_quick.cpp   --itrace=q, which walks no code
class Flow {
 public:
  Flow(const Setup& setup, const trace::Stream& stream, State& state, trace::Batch& batch);

  // Up to the first packet at or after `end`.
  void run(trace::Position end);

 private:
  // What the packet before a FUP made of it.
  struct Binding {
    bool bound = false;  // if not, a TIP follows and the two make an interrupt
    std::optional<trace::Event> event;
    std::optional<uint8_t> transaction;
    std::span<const trace::Event> sample;
  };

  const Config& config() const { return setup_.config; }
  bool is_quick() const { return setup_.request.quickness > 0; }

  void follow(const Packet& packet);
  bool take_timing(const Packet& packet);
  bool take_status(const Packet& packet);
  void distrust_status();
  void take_bad_packet();
  void take_bits(UnusedBits unused);
  bool take_deferred_tip(bool begun);
  void take_emulated_write(UnusedBits unused);
  void take_tip(const Packet& packet);
  void take_enable(const Packet& packet);
  void take_disable(const Packet& packet);
  void take_event(const Packet& packet);
  void take_pebs_record(const Packet& first);
  void take_transaction(const Packet& packet);
  bool bind_next_fup(const Binding& binding);
  void take_fup(const Packet& packet, const Binding& binding);
  bool walk_to_fup(uint64_t address);
  bool note_bound_events(const Binding& binding);
  void take_interrupt();
  uint64_t address_in(const Packet& packet);
  void enable();
  void disable();
  void stop_tracing();

  void enter_next_span();
  void notice_gap();
  void seek_psb();
  void seek_address(const Packet& packet);
  void resume_at(isa::BranchFlags flags);
  void take_psb();
  std::optional<uint64_t> address_to_reach_before_psb() const;
  enum class PsbEnd : uint8_t { kComplete, kCutShort, kReported };
  PsbEnd read_psb_status(uint64_t& address, bool moves_there);
  void synchronise_at_psb();
  void take_stray_in_psb(PacketType type);
  void take_overflow();
  bool repair_after_overflow(const Packet& packet);
  void begin_after_overflow(uint64_t address);

  void follow_quickly(const Packet& packet);
  void sight(uint64_t address);

  const Setup& setup_;
  const trace::Stream& stream_;
  State& state_;
  PacketReader reader_;
  Walker walker_;
  bool in_psb_ = false;
};

}  // namespace branchline::formats::pt
