#pragma once

// The one form that every decoder yields, whatever hardware made the trace.

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/growing_array.h"
#include "history/history.h"
#include "trace/block.h"
#include "trace/operation.h"
#include "trace/path_table.h"

namespace branchline::symbols {
class Image;
}

namespace branchline::trace {

// A run of instructions and the branch that closed it, or something rarer that happened between
// two runs.
struct Step {
  enum class Kind : uint8_t {
    kBranch,    // `count` instructions, which may be none, and a taken branch
    kRange,     // `count` instructions; the last may be a branch that was not taken
    kRepeat,    // a range that ran `to` times, in no particular order
    kKnownIp,   // an instruction that is known to have run, though the way there was not followed
    kDoubt,     // an instruction that the trace contradicts: it is counted but never sampled
    kEvent,     // `to` indexes Batch::events
    kProgress,  // the clock for periods in time is set to `from`, and ticks with each instruction
    // Tracing stopped, so the next period in time starts afresh. `from` is where it broke off, if
    // it did so without a branch.
    kPause,
    kCycles,  // `from` cycles have passed in all, as of the next step
    // `to` indexes Batch::operations.
    kOperation,
    // `count` instructions in whole blocks: `last` words of Batch::paths, from number `to` on.
    kTrail,
    // Branches are left out here, since they are among Batch::hits. The last of them led to `to`,
    // and `flags` tell whether it was a return.
    kCounted,
    kHits,  // stands for Batch::hits
  };

  // The range goes on from the one before, which was cut off because the time changed.
  static constexpr uint8_t kContinued = 1;
  // The cycle count holds until the next one, not just for the next step.
  static constexpr uint8_t kLasting = 2;
  // Trace ends at this branch's target, and perf lists only that end among the branches.
  static constexpr uint8_t kSuperseded = 4;
  // The upper bits may hold the last instruction's length, which saves a look at the block.
  static constexpr int kLengthShift = 4;

  uint64_t from;       // the last instruction's address; 0 where trace begins
  uint64_t to;         // the branch's target; 0 where trace ends
  uint64_t time;       // in the stream's ticks; 0 if it has no bearing on order
  const Block* block;  // holds the instructions; null if the step has none
  isa::BranchFlags flags;
  uint16_t last;   // the last instruction's index in `block`
  uint16_t count;  // of instructions
  Kind kind;
  uint8_t marks;

  uint64_t address_of(unsigned index) const {
    return from - (block->starts[last] - block->starts[index]);
  }
  size_t length() const {
    return marks >> kLengthShift != 0 ? marks >> kLengthShift : instruction().size();
  }
  // The last instruction. Empty for an interrupt, which is not an instruction's doing.
  Bytes instruction() const {
    const bool interrupts = (flags & (isa::branch::kAsync | isa::branch::kAbort)) != 0;
    if (block == nullptr || interrupts) return {};
    return last == block->last() ? block->last_instruction() : block->instruction(last);
  }
};

// Numbered as in perf's error lines.
enum class ErrorCode : uint8_t {
  kBadPacket = 3,
  kNoInstruction = 5,
  kMismatch = 6,
  kOverflow = 7,
  kLostData = 8,
  kLostBranches = 9,
  kEndlessLoop = 10,
  kBrokenPtwrite = 11,
};

// In perf's words, since tools match them.
std::string_view error_text(ErrorCode code);

struct Event {
  // In the order in which perf reports those of one instant.
  enum class Kind : uint8_t {
    kSampleField,  // of the kSample that follows: `payload` is its value, and `to` says which it is
    kSample,       // the processor wrote a sample into the trace, in the `payload` events before it
    kSyncPoint,    // `payload` is its offset in the stream
    kFrequency,    // `payload` is the ratio of the core's clock to the bus clock
    kWaitHint,     // `payload` holds MWAIT's operands
    kPowerEntry,   // `payload` holds the sleep state
    kStopped,      // the core stopped executing
    kPowerExit,    // `payload` holds the sleep states and the reason for waking
    kTransaction,  // the step's flags tell whether it began, committed or aborted
    kWrite,        // `payload` is the value that the program wrote into the trace
    kError,        // `payload` is the best guess at its time
  };

  Kind kind;
  bool exact = false;  // whether the trace stated the address
  ErrorCode error = {};
  bool in_guest = false;  // the error is that the code is a virtual machine's
  uint64_t payload = 0;
  uint64_t to = 0;                             // the target, if it came with a branch
  const symbols::Image* unreadable = nullptr;  // the missing file that caused an error
};

// Who ran a part of the trace.
struct Context {
  history::Thread thread;
  int32_t cpu = -1;
  uint64_t epoch = 0;  // differs between parts that do not continue each other
  history::Moment moment = 0;
};

// What one chunk of a stream decodes to.
class Batch {
 public:
  struct Segment {
    size_t first_step;
    Context context;
  };

  // Trace that was passed over after an error or a break, ahead of the step with this index.
  struct Skip {
    size_t step;
    uint64_t bytes;
  };
  // An interrupt in a circle of direct jumps. Nothing tells how often that had gone round.
  struct EndlessLoop {
    size_t segment;
    uint64_t time;
  };

  std::vector<Segment> segments;
  std::vector<Skip> skips;
  std::vector<EndlessLoop> endless_loops;
  std::vector<Event> events;
  std::vector<Operation> operations;
  GrowingArray<uint64_t> paths;
  const TrailTable* trail_table = nullptr;
  GrowingArray<Hits> hits;
  const PathTable* path_table = nullptr;
  bool has_errors = false;
  uint64_t latest_time = 0;  // no step is later
  uint64_t tuned_bytes = 0;  // of the chunk, that the decoder's tuned loops took

  std::span<Step> steps() { return steps_.items(); }
  std::span<const Step> steps() const { return steps_.items(); }
  // Appends a step for each block of a kTrail.
  // It may leave out what comes before the `last_branches`.
  void unfold(const Step& trail, size_t last_branches, std::vector<Step>& blocks) const {
    const auto whole = paths.items().subspan(trail.to, trail.last);
    trail_table->unfold(trail_table->tail(whole, last_branches), trail.time, blocks);
  }
  size_t end_of_segment(size_t index) const {
    return index + 1 < segments.size() ? segments[index + 1].first_step : steps().size();
  }

  // Steps are written in place: ask for room for at least `count`, then say where they ended.
  std::span<Step> room(size_t count) { return steps_.room(count); }
  void commit(const Step* end) { steps_.commit(end); }
  void add(const Step& step) { steps_.add(step); }

  // Keeps the memory, for the next chunk.
  void clear();

 private:
  GrowingArray<Step> steps_;
};

}  // namespace branchline::trace
