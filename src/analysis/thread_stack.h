#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "analysis/calls/corrections.h"
#include "perfdata/sample.h"
#include "trace/batch.h"

namespace branchline::analysis {

// A thread's calls and last branches, kept by perf's rules: a return cuts the stack at the nearest
// frame that it returns to, and one that matches no frame changes nothing.
class ThreadStack {
 public:
  // Nothing is known of what happened between two epochs.
  void enter_epoch(uint64_t epoch);

  void take_call_or_return(const trace::Step& step);
  // The same for many branches, none of which begins or ends the trace. Gives the depth after each.
  void take_plain_branches(std::span<const trace::Step> steps, uint32_t* depths);
  // In place of those, for the true stack. It must see each of the thread's ranges and branches.
  void follow(const trace::Step& step, const calls::Corrections& corrections,
              const trace::Context& context);
  void remember_branch(const trace::Step& step, size_t most, uint64_t usual_flags);
  void forget_branches() { branch_count_ = 0; }

  size_t depth() const { return frames_.size(); }
  // Newest first.
  std::span<const perfdata::BranchEntry> last_branches() const {
    return std::span(branches_).subspan(newest_, branch_count_);
  }
  // In the kernel's form: context markers, `ip`, then return addresses; at most `most` + 1 words.
  void fill_callchain(uint64_t ip, size_t most, uint64_t kernel_start,
                      std::vector<uint64_t>& chain) const;

 private:
  struct Frame {
    Frame() {}  // so that making room writes nothing
    Frame(uint64_t address, bool ended = false) : return_address(address), ended_trace(ended) {}

    uint64_t return_address;
    bool ended_trace;  // the callee was not traced, so its return will not be seen
  };

  void return_to(uint64_t address);

  uint64_t epoch_ = 0;
  std::vector<Frame> frames_;
  std::optional<std::span<const calls::Correction>> corrections_;  // that are still to come
  uint64_t instructions_ = 0;
  // Filled downwards, and twice as large as needed, so that the entries are always in one piece.
  std::vector<perfdata::BranchEntry> branches_;
  size_t newest_ = 0;
  size_t branch_count_ = 0;
};

}  // namespace branchline::analysis
