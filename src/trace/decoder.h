#pragma once

// What the engine asks of each kind of trace.

#include <array>
#include <cstdint>
#include <memory>
#include <optional>

#include "trace/batch.h"
#include "trace/stream.h"

namespace branchline::trace {

class BlockCache;

class Timeline;

// A decoder writes only the steps that the consumer needs. Events come at every depth.
enum class Depth : uint8_t {
  kEvents,
  kCalls,         // branches that can change a call stack, without instructions
  kBranches,      // taken branches, without instructions
  kInstructions,  // every range and branch
  kCounts,        // every range, but those that repeat may be added up and lose their order
};

struct Request {
  static constexpr uint16_t kLongTrail = 1024;

  Depth depth = Depth::kEvents;
  bool progress = false;  // kProgress and kPause steps
  // With `progress`: the period, a power of two. Times far from its multiples may be left out.
  uint64_t period_ticks = 0;
  enum class Cycles : uint8_t { kNone, kExact, kApproximate } cycles = Cycles::kNone;
  bool samples_each_instruction = false;
  // If few instructions are looked at: kTrail steps will do, of about this many.
  uint16_t trail_length = 0;
  // With kCounts: only names tell threads apart, and only its file and offset a block.
  bool merges_threads = false;
  bool adds_up_branches = false;  // so kCounted and kHits steps will do
  // If a frequency may be reported late, it is restated wherever something happens that is not an
  // instruction. Every taken branch is wanted too, until it has been stated after this time.
  std::optional<uint64_t> frequency_waits_until;
  // 1: take addresses from the trace and walk no code. 2: look only at sync points.
  int quickness = 0;
  // Every path gives the same result. Tests hold a decoder back to see that.
  enum class Path : uint8_t { kGeneral, kHotLoop, kFastest } path = Path::kFastest;
};

// All that a decoder carries from one chunk into the next.
class Seam {
 public:
  virtual ~Seam() = default;

  // Called on the true state at a chunk's start. The chunk was decoded from `guess` and ended in
  // `exit`. Returns whether it would have come out the same; if so, `exit` is made true as well.
  virtual bool confirm(const Seam& guess, Seam& exit) const = 0;

  // The part of the state in which a guess may be wrong and still be confirmed.
  using Carried = std::array<uint64_t, 3>;
  virtual Carried carried() const { return {}; }
  virtual void carry(const Carried& /*carried*/) {}
};

// One worker's decoder.
class Decoder {
 public:
  virtual ~Decoder() = default;

  // Each decodes up to the first packet at or after `end`, and returns the state there.
  virtual std::unique_ptr<Seam> start(const Stream& stream, Position from, Position end,
                                      Batch& batch) = 0;
  virtual std::unique_ptr<Seam> resume(const Stream& stream, const Seam& entry, Position end,
                                       Batch& batch) = 0;
};

struct SyncPoint {
  Position position;
  uint64_t time;  // in ticks; 0 if it states none
};

class Protocol {
 public:
  virtual ~Protocol() = default;

  // The first place in [from, end) that looks like a sync point. Seam checks catch impostors.
  virtual std::optional<SyncPoint> find_sync(const Stream& stream, Position from,
                                             Position end) const = 0;

  // The bytes after a sync point by which a fresh decoder has usually caught up with one that came
  // from before it. Nothing if it never does.
  virtual std::optional<size_t> warm_up(const Request& request) const = 0;

  // Whether long trails come with a NumberedTrailTable, if every step's time is wanted.
  virtual bool numbers_paths() const { return false; }

  virtual std::unique_ptr<Decoder> make_decoder(const Request& request, const Timeline& timeline,
                                                BlockCache& blocks) const = 0;
};

}  // namespace branchline::trace
