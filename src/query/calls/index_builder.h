#pragma once

#include <cstdint>
#include <vector>

#include "index/index.h"
#include "query/calls/function_numbers.h"
#include "query/calls/tracker.h"
#include "query/session.h"

namespace branchline::query::calls {

// Takes notes during one pass over the whole trace, in which everything is selected.
class IndexBuilder {
 public:
  IndexBuilder(const Session& session, Functions& functions);

  // In bytes of trace.
  uint64_t cut_spacing() const { return spacing_; }
  // For the tracker to fill.
  LongCalls& long_calls() { return long_calls_; }
  // The tracker has come as far as the cut.
  void take_cut(const engine::Cut& cut, Tracker& tracker,
                const std::vector<StreamProgress>& progress);
  // `hindsight` is what the last pass has to know.
  index::Index finish(Tracker& tracker, const Rules& rules, const Hindsight& hindsight,
                      const engine::Gaps& gaps);

 private:
  void note_entered(Tracker& tracker);

  index::Index index_;
  FunctionNumbers numbers_;
  LongCalls long_calls_;
  uint64_t spacing_;
  bool keeps_every_cut_;
  uint64_t cuts_to_pass_ = 0;
};

}  // namespace branchline::query::calls
