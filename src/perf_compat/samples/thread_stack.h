#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "perfdata/sample.h"
#include "query/calls/stack_edits.h"
#include "trace/batch.h"

namespace branchline::perf_compat::samples {

// A thread's calls and last branches, kept by perf's rules: a return cuts the stack at the nearest
// frame that it returns to, and one that matches no frame changes nothing. Beside them is the true
// stack, if it is wanted.
class ThreadStack {
 public:
  // Nothing is known of what happened between two epochs.
  void enter_epoch(uint64_t epoch);

  void take_call_or_return(const trace::Step& step);
  // The same for many branches, none of which begins or ends the trace. Gives the depth after each.
  void take_plain_branches(std::span<const trace::Step> steps, uint32_t* depths);
  void edit(const query::calls::StackEdit& edit) {
    true_frames_.resize(edit.kept);
    if (edit.pushes) true_frames_.emplace_back(edit.return_address);
  }
  void remember_branch(const trace::Step& step, size_t most, uint64_t usual_flags);
  void forget_branches() { branch_count_ = 0; }

  size_t depth(bool truly) const { return (truly ? true_frames_ : frames_).size(); }
  // Newest first.
  std::span<const perfdata::BranchEntry> last_branches() const {
    return std::span(branches_).subspan(newest_, branch_count_);
  }
  // In the kernel's form: context markers, `ip`, then return addresses; at most `most` + 1 words.
  // The innermost frames may be `left_out`.
  void fill_callchain(bool truly, uint64_t ip, size_t most, uint64_t kernel_start,
                      std::vector<uint64_t>& chain, size_t left_out = 0) const;

  // The kernel takes a sample at `ip` in an interrupt, which the trace may have followed by then.
  size_t frames_of_interrupt(bool truly, uint64_t ip, uint64_t kernel_start) const;
  std::span<const perfdata::BranchEntry> branches_before_interrupt(uint64_t ip,
                                                                   uint64_t kernel_start) const;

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
  uint64_t after_system_call_ = 0;
  std::vector<Frame> true_frames_;
  // Filled downwards, and twice as large as needed, so that the entries are always in one piece.
  std::vector<perfdata::BranchEntry> branches_;
  size_t newest_ = 0;
  size_t branch_count_ = 0;
};

}  // namespace branchline::perf_compat::samples
