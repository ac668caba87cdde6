#pragma once

// Reads ETMv4 and ETE packets, resolves speculation, and directs the walker.

#include <cstdint>
#include <optional>

#include "formats/coresight/etm/speculation.h"
#include "formats/coresight/etm/walker.h"

namespace branchline::formats::coresight::etm {

// Each span starts from the default.
struct FlowState {
  enum class Sync : uint8_t { kSeeking, kAwaitingInfo, kSynced };

  Sync sync = Sync::kSeeking;
  Compression compression;
  std::optional<Packet> incomplete;  // until its address comes
  Speculation speculation;

  bool operator==(const FlowState&) const = default;
};

class Flow {
 public:
  Flow(const Setup& setup, const Unit& unit, Bytes trace, FlowState& state, Walker& walker)
      : setup_(setup), unit_(unit), trace_(trace), state_(state), walker_(walker) {}

  // Gives the offset of the first packet at or after `end`.
  size_t run(size_t from, size_t end);

 private:
  void take(const Packet& packet);
  void await_info(const Packet& packet);
  void add(const Packet& element);
  void commit(uint32_t count);
  void apply(const Packet& element);
  void take_atoms(Atoms atoms);
  void take_context(const Packet& element);
  void look_ahead_for_time();
  void lose_sync();

  const Setup& setup_;
  const Unit& unit_;
  const Bytes trace_;
  FlowState& state_;
  Walker& walker_;
  size_t offset_ = 0;
  size_t end_ = 0;
  Lookahead ahead_;  // the last one, which holds for every offset before its own
};

}  // namespace branchline::formats::coresight::etm
