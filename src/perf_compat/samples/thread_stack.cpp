#include "perf_compat/samples/thread_stack.h"

#include <linux/perf_event.h>

#include <algorithm>

namespace branchline::perf_compat::samples {

namespace branch = isa::branch;

void ThreadStack::enter_epoch(uint64_t epoch) {
  if (epoch == epoch_) return;
  epoch_ = epoch;
  frames_.clear();
  branch_count_ = 0;
}

void ThreadStack::take_call_or_return(const trace::Step& step) {
  if ((step.flags & branch::kCall) != 0) {
    const uint64_t return_address = step.from + step.instruction().size();
    if (step.to == 0 && (step.flags & branch::kSystemCall) != 0)
      after_system_call_ = return_address;
    // A call of the next instruction only fetches its address, and never returns.
    if (step.to != 0 && step.to != return_address) {
      frames_.emplace_back(return_address, (step.flags & branch::kTraceEnd) != 0);
    }
  } else if ((step.flags & branch::kTraceBegin) != 0) {
    // No frame returns there, and after many longjmps the search would be long.
    if (step.to != after_system_call_) return_to(step.to);
    while (!frames_.empty() && frames_.back().ended_trace) frames_.pop_back();
  } else if ((step.flags & branch::kReturn) != 0 && step.from != 0) {
    return_to(step.to);
  }
}

// Calls and returns come in no predictable order, so which it is selects data, not code.
void ThreadStack::take_plain_branches(std::span<const trace::Step> steps, uint32_t* depths) {
  size_t depth = frames_.size();
  frames_.resize(depth + steps.size());
  Frame* const frames = frames_.data();
  for (const trace::Step& step : steps) {
    __builtin_prefetch(&step + steps.size());  // another core may have written the next run
    const uint64_t return_address = step.from + step.length();
    const size_t calls = (step.flags & branch::kCall) != 0 ? 1 : 0;
    const size_t returns = (step.flags & branch::kCallOrReturn) == branch::kReturn ? 1 : 0;
    frames[depth] = {return_address, false};
    const uint64_t expected = frames[depth - (depth != 0 ? 1 : 0)].return_address;
    const size_t strays = returns & (size_t{step.to != expected} | size_t{depth == 0});
    const size_t stays = calls & (size_t{step.to == 0} | size_t{step.to == return_address});
    if ((strays | stays) == 0) [[likely]] {
      depth += calls - returns;
    } else if (strays != 0) {
      size_t caller = depth;
      while (caller != 0 && frames[caller - 1].return_address != step.to) --caller;
      if (caller != 0) depth = caller - 1;
    }
    *depths++ = depth;
  }
  frames_.resize(depth);
}

void ThreadStack::return_to(uint64_t address) {
  const auto frame = std::find_if(frames_.rbegin(), frames_.rend(),
                                  [&](const Frame& one) { return one.return_address == address; });
  if (frame != frames_.rend()) frames_.erase(std::prev(frame.base()), frames_.end());
}

void ThreadStack::remember_branch(const trace::Step& step, size_t most, uint64_t usual_flags) {
  if (newest_ == 0) {
    branches_.resize(2 * most);
    std::copy_n(branches_.begin(), most, branches_.begin() + most);
    newest_ = most;
  }
  using perfdata::BranchEntry;
  const uint64_t flags =
      ((step.flags & branch::kAbort) != 0 ? BranchEntry::kAborted : 0) |
      ((step.flags & branch::kInTransaction) != 0 ? BranchEntry::kInTransaction : 0);
  branches_[--newest_] = {step.from, step.to, flags | usual_flags};
  branch_count_ = std::min(branch_count_ + 1, most);
}

void ThreadStack::fill_callchain(bool truly, uint64_t ip, size_t most, uint64_t kernel_start,
                                 std::vector<uint64_t>& chain, size_t left_out) const {
  const auto context_of = [&](uint64_t address) -> uint64_t {
    return address >= kernel_start ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER;
  };
  uint64_t context = context_of(ip);
  chain = {context, ip};
  const std::vector<Frame>& frames = truly ? true_frames_ : frames_;
  for (auto frame = frames.rbegin() + left_out; frame != frames.rend() && chain.size() <= most;
       ++frame) {
    if (context_of(frame->return_address) != context) {
      if (chain.size() == most) break;
      context = context_of(frame->return_address);
      chain.push_back(context);
    }
    chain.push_back(frame->return_address);
  }
}

size_t ThreadStack::frames_of_interrupt(bool truly, uint64_t ip, uint64_t kernel_start) const {
  const std::vector<Frame>& frames = truly ? true_frames_ : frames_;
  size_t count = 0;
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame, ++count) {
    const bool is_in_kernel = frame->return_address >= kernel_start;
    if (frame->return_address == ip && (is_in_kernel || count != 0)) return count + 1;
    if (!is_in_kernel) break;
  }
  return ip >= kernel_start ? 0 : count;
}

std::span<const perfdata::BranchEntry> ThreadStack::branches_before_interrupt(
    uint64_t ip, uint64_t kernel_start) const {
  const std::span<const perfdata::BranchEntry> all = last_branches();
  if (ip >= kernel_start) {
    const auto interrupt = std::ranges::find(all, ip, &perfdata::BranchEntry::from);
    return interrupt != all.end() ? std::span(interrupt + 1, all.end()) : all;
  }
  const auto stays_in_program = [&](const perfdata::BranchEntry& branch) {
    return branch.to != 0 && branch.to < kernel_start;
  };
  return {std::ranges::find_if(all, stays_in_program), all.end()};
}

}  // namespace branchline::perf_compat::samples
