#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "trace/batch.h"

namespace branchline::engine {

// The part of the trace that did not decode. It is the same at every depth of decoding.
struct Gaps {
  uint64_t errors = 0;
  uint64_t overflows = 0;  // among the errors
  uint64_t in_guests = 0;  // likewise
  uint64_t breaks = 0;     // places where a stream does not continue
  uint64_t bytes = 0;      // that were passed over to find the way again
  uint64_t guest_bytes = 0;
  uint64_t endless_loops = 0;  // see Batch::endless_loops
};

// Whether a command's filters keep what a thread did at a time, which is in ticks.
using Wanted = std::function<bool(const trace::Context&, uint64_t time)>;

// Adds up the gaps of one stream. It looks at the steps only of a batch that has any.
class GapCounter {
 public:
  GapCounter() = default;
  // `epoch` is that of the step before the first batch, if there is one.
  explicit GapCounter(std::optional<uint64_t> epoch) : epoch_(epoch) {}

  std::optional<uint64_t> epoch() const { return epoch_; }
  // Takes each batch in order. An empty `is_wanted` keeps all.
  void add(const trace::Batch& batch, const Wanted& is_wanted, Gaps& gaps);

 private:
  void add_bytes(uint64_t bytes, Gaps& gaps) const;

  std::optional<uint64_t> epoch_;
  // Of the last error or break, which the bytes that are skipped next belong to.
  bool wanted_ = false;
  bool in_guest_ = false;
};

}  // namespace branchline::engine
