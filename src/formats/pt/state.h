#pragma once

// Everything that the decoder remembers between two packets. It is a plain value, so that the
// engine can check a worker's guess at it.

#include <cstdint>
#include <optional>
#include <vector>

#include "formats/pt/clock.h"
#include "formats/pt/cycle_counter.h"
#include "formats/pt/packet_reader.h"
#include "trace/block.h"

namespace branchline::formats::pt {

enum class Sync : uint8_t {
  kSeekingPsb,
  kSeekingWholeAddress,  // after unreadable code; perf trusts no compressed address then
  kSeekingAddress,       // after a mismatch
  kFollowing,
};

// perf describes events and the start of trace with whatever branch it decoded last.
struct LastBranch {
  const trace::Block* block = nullptr;

  isa::BranchFlags flags() const { return block != nullptr ? block->flags : 0; }
  // Each worker has its own blocks, over the same bytes.
  bool operator==(const LastBranch& other) const {
    if (block == nullptr || other.block == nullptr) return block == other.block;
    return block->code + block->last_offset == other.block->code + other.block->last_offset;
  }
};

// A step's time lags the clock: the direct branches on the way to a packet's own branch keep the
// time from before that packet.
struct StepTime {
  bool started = false;       // perf drops whatever comes before the first time
  uint64_t instructions = 0;  // since the last timing packet
  uint64_t settled = 0;       // the clock, as of the last branch that used a packet
  uint64_t shown = 0;         // of the last step; only an estimate can lower it
  uint64_t horizon = 0;       // the highest shown so far, which decides thread and maps

  bool operator==(const StepTime&) const = default;
};

struct State {
  static constexpr uint8_t kInTransaction = 1;
  static constexpr uint8_t kAborted = 2;

  ReaderState reader;
  Clock clock;
  CycleCounter cycles;
  StepTime time;

  uint64_t epoch = 0;
  Sync sync = Sync::kSeekingPsb;
  bool enabled = false;
  bool overflowed = false;  // and no address has come since
  uint64_t ip = 0;
  uint64_t last_ip = 0;  // what addresses are compressed against
  std::vector<uint64_t> returns;
  LastBranch last_branch;

  // The packets state these ahead of the branch at which they take effect.
  isa::InstructionSet set = isa::InstructionSet::kOfImage;
  isa::InstructionSet next_set = isa::InstructionSet::kOfImage;
  bool guest = false;
  bool next_guest = false;
  uint8_t transaction = 0;

  // These wait for the FUP that tells where they happened.
  std::optional<uint64_t> wait_hint;
  std::optional<uint64_t> power_entry;

  uint64_t switch_address = 0;  // of __switch_to, if that is where threads change
  uint64_t switch_made = 0;     // the time of the latest switch record, once its thread runs

  std::optional<uint8_t> reported_ratio;
  bool frequency_caught_up = false;  // see Request::frequency_waits_until
  // perf reports a PSB that it had to search for under the offset of the one before.
  uint64_t psb_offset = 0;

  bool operator==(const State&) const = default;
};

}  // namespace branchline::formats::pt
