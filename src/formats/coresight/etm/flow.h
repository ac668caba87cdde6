#pragma once

// Reads ETMv4 and ETE packets, resolves speculation, and directs the walker.

#include <cstdint>
#include <optional>

#include "formats/coresight/etm/speculation.h"
#include "formats/coresight/etm/split_trace.h"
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
  Flow(const Setup& setup, const SplitTrace& source, const trace::Span& span, FlowState& state,
       Walker& walker)
      : setup_(setup),
        source_(source),
        span_(span),
        unit_(source.unit_of(span)),
        state_(state),
        walker_(walker) {}

  // `trace` is the span from the offset `from` on, for `size` bytes and SplitTrace's margin. Gives
  // the offset of the first packet at or after the end of those bytes.
  size_t run(Bytes trace, size_t from, size_t size);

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
  const SplitTrace& source_;
  const trace::Span& span_;
  const Unit& unit_;
  FlowState& state_;
  Walker& walker_;
  Bytes trace_;
  size_t from_ = 0;
  size_t offset_ = 0;  // in `trace_`, as is the next
  size_t end_ = 0;
  Lookahead ahead_;  // the last one, which holds for every offset before its own
};

}  // namespace branchline::formats::coresight::etm
