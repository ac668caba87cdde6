#include "output/profile/sampled.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "output/profile/counts.h"

namespace branchline::output::profile {
namespace {

using isa::Exit;
using query::counts::BranchCounts;

bool may_fall_through(const isa::Instruction& instruction) {
  // A system call is not recorded if the kernel is not. Nor is a call of the next instruction.
  return instruction.exit == Exit::kRunOn || instruction.exit == Exit::kConditional ||
         instruction.exit == Exit::kFar || (instruction.flags & isa::branch::kConditional) != 0 ||
         (instruction.exit == Exit::kJump && instruction.displacement == 0);
}

bool is_possible_branch(const Edge& branch, const Target& target) {
  if (branch.to != kOutside && target.address_of(branch.to) == 0) return false;
  if (branch.from == kOutside) return true;
  const uint64_t address = target.address_of(branch.from);
  const auto instruction = address != 0 ? target.instruction_at(branch.from) : std::nullopt;
  if (!instruction || instruction->exit == Exit::kRunOn) return false;
  const bool is_direct = instruction->exit == Exit::kConditional ||
                         instruction->exit == Exit::kJump || instruction->exit == Exit::kCall;
  // The kernel changes the targets of its calls.
  if (!is_direct || target.is_kernel()) return true;
  return target.offset_of(address + instruction->length + instruction->displacement) == branch.to;
}

// Two neighbours in a stack are no range if a branch between them went unrecorded.
class RangeCheck {
 public:
  explicit RangeCheck(const Target& target) : target_(target), is_patched_(target.is_kernel()) {}

  // Takes the ranges in order, so that those of one start cost one walk.
  bool allows(const Edge& range) {
    if (target_.address_of(range.from) == 0 || target_.address_of(range.to) == 0) return false;
    if (is_patched_ && range.to < target_.functions().at(range.from).end) return true;
    if (range.from != start_ || range.to < at_) start_ = at_ = range.from;
    while (at_ < range.to) {
      const auto instruction = target_.instruction_at(at_);
      if (!instruction || !may_fall_through(*instruction)) return false;
      at_ += instruction->length;
    }
    return at_ == range.to;
  }

 private:
  const Target& target_;
  bool is_patched_;
  uint64_t start_ = kOutside;
  uint64_t at_ = 0;
};

// The outcome of each branch that was sampled alone stands for the code from there to the next
// branch. Those stretches are joined into ranges wherever a branch was seen not to be taken.
class RangeJoiner {
 public:
  RangeJoiner(BranchCounts& counts, const Target& target)
      : counts_(counts), target_(target), not_taken_(counts.list(BranchCounts::kLoneNotTaken)) {
    for (const auto [from, to, count] : counts.list(BranchCounts::kLoneTaken)) {
      const auto source = from != kOutside ? target.instruction_at(from) : std::nullopt;
      const bool returns = !source || source->exit == Exit::kReturn;
      if (to != kOutside)
        starts_.push_back({to, count, returns ? BranchRange::kAfterReturn : uint8_t{0}});
    }
    std::ranges::stable_sort(starts_, {}, &Start::offset);
  }

  void join() {
    auto start = starts_.begin();
    auto passed = not_taken_.begin();
    for (uint64_t at = 0; !open_.empty() || start != starts_.end() || passed != not_taken_.end();) {
      if (open_.empty()) {
        at = std::min(start != starts_.end() ? start->offset : kOutside,
                      passed != not_taken_.end() ? passed->from : kOutside);
      }
      for (; start != starts_.end() && start->offset <= at; ++start) begin(*start);
      uint64_t going_on = 0;
      for (; passed != not_taken_.end() && passed->from <= at; ++passed) going_on += passed->count;
      const auto instruction =
          target_.address_of(at) != 0 ? target_.instruction_at(at) : std::nullopt;
      if (!instruction) {
        open_.clear();
        level_ = 0;
        continue;
      }
      if (instruction->exit != Exit::kRunOn && instruction->exit != Exit::kFar) {
        end_all_but(going_on, at);
        if (level_ < going_on) begin({at + instruction->length, going_on - level_, 0});
      }
      at += instruction->length;
    }
  }

 private:
  struct Start {
    uint64_t offset;
    uint64_t count;
    uint8_t marks;
  };

  void begin(const Start& start) {
    open_.push_back(start);
    level_ += start.count;
  }

  void end_all_but(uint64_t going_on, uint64_t end) {
    while (level_ > going_on) {
      Start& last = open_.back();
      const uint64_t count = std::min(last.count, level_ - going_on);
      counts_.add_range({last.offset, end, count}, last.marks);
      level_ -= count;
      last.count -= count;
      if (last.count == 0) open_.pop_back();
    }
  }

  BranchCounts& counts_;
  const Target& target_;
  const Edges& not_taken_;
  std::vector<Start> starts_;
  std::vector<Start> open_;
  uint64_t level_ = 0;  // the sum of those
};

}  // namespace

// A small change may move only code that seldom runs, so rare branches get a vote of their own.
std::string contradiction(const BranchCounts& counts, const Target& target, bool has_build_id) {
  if (has_build_id && target.is_kernel()) return "";
  uint64_t branches = 0;
  uint64_t samples = 0;
  uint64_t false_branches = 0;
  uint64_t false_samples = 0;
  for (const Edge& branch : counts.branches()) {
    if (branch.from == kOutside || branch.to == kOutside) continue;
    ++branches;
    samples += branch.count;
    if (is_possible_branch(branch, target)) continue;
    ++false_branches;
    false_samples += branch.count;
  }
  const bool is_strict = !has_build_id && !target.is_kernel();
  if (false_samples <= samples / (is_strict ? 50 : 4) &&
      (!is_strict || false_branches <= branches / 10)) {
    return "";
  }
  return fmt::format("its code does not have {} of the {} different branches that were sampled",
                     false_branches, branches);
}

void make_flow_of_samples(BranchCounts& counts, const Target& target, Warnings& warnings) {
  if (const std::string problem = contradiction(counts, target, true); !problem.empty()) {
    throw Error("{} is not the binary that ran: {}", target.name(), problem);
  }
  const auto is_false = [&](const Edge& branch) { return !is_possible_branch(branch, target); };
  if (!target.is_kernel()) {
    for (const auto list :
         {BranchCounts::kTaken, BranchCounts::kMispredicted, BranchCounts::kLoneTaken}) {
      std::erase_if(counts.list(list), is_false);
    }
  }

  uint64_t all = 0;
  uint64_t dropped = 0;
  for (unsigned marks = 0; marks <= BranchCounts::kRangeMarks; ++marks) {
    RangeCheck check(target);
    std::erase_if(counts.list(marks), [&](const Edge& range) {
      const bool is_possible = check.allows(range);
      all += range.count;
      dropped += is_possible ? 0 : range.count;
      return !is_possible;
    });
  }
  if (dropped > all / 20) {
    warnings.add(fmt::format(
        "{} of the {} ranges that were sampled in {} are left out, since its code cannot run "
        "straight through them",
        dropped, all, target.name()));
  }

  RangeJoiner(counts, target).join();
  counts.sort();
}

}  // namespace branchline::output::profile
