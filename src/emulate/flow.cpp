#include "emulate/flow.h"

#include <csignal>
#include <utility>

namespace branchline::emulate {
namespace {

constexpr size_t kBranchesPerBatch = 256;
// Handlers that leave by longjmp would otherwise pile up.
constexpr size_t kMaxNestedSignals = 64;

}  // namespace

Cause Handlers::cause_of(uint64_t address) const {
  if (address == addresses_[SIGSEGV] || address == addresses_[SIGBUS]) return Cause::kDataFault;
  if (address == addresses_[SIGILL]) return Cause::kUndefinedInstruction;
  return address == addresses_[SIGTRAP] ? Cause::kBreakpoint : Cause::kInterrupt;
}

inline bool Flow::leads_to(Visit visit, uint64_t address) const {
  const Block& block = *visit.block;
  if (visit.mark != block.last_mark) return false;
  switch (block.kind) {
    case BranchKind::kNone: return address == block.end();
    case BranchKind::kConditional: return (address == block.target) | (address == block.end());
    case BranchKind::kJump:
    case BranchKind::kCall: return address == block.target;
    case BranchKind::kKernelEntry: return false;
    default: return !handlers_.contains(address);
  }
}

inline void Flow::add_branch(const Block& block, uint64_t to) {
  task_.address = to;
  if (block.kind == BranchKind::kNone) return;
  branches_.push_back({task_.clock, block.address + block.last_offset, to,
                       static_cast<uint8_t>(block.size - block.last_offset), block.kind});
  if (branches_.size() == kBranchesPerBatch) flush();
}

inline void Flow::be_in_user() {
  if (task_.in_user && task_.clock < task_.next_tick) [[likely]] {
    return;
  }
  flush();
  if (task_.in_user) machine_.timer_tick(task_);
  machine_.enter_user(task_);
}

void Flow::flush() {
  if (!branches_.empty()) machine_.run(task_, branches_);
  branches_.clear();
}

size_t Flow::run(std::span<const uint64_t> words) {
  size_t count = 0;
  for (const uint64_t word : words) {
    if ((word & Message::kFlag) != 0) break;
    const Block& next = channel_.block_of(word);
    if (unsettled_.block != nullptr && leads_to(unsettled_, next.address)) [[likely]] {
      be_in_user();
      instructions_ += unsettled_.block->instructions;
      task_.clock += unsettled_.block->cycles;
      add_branch(*unsettled_.block, next.address);
    } else {
      arrive(next.address);
    }
    unsettled_ = {&next, mark_of(word)};
    ++count;
  }
  flush();
  return count;
}

// Runs part of a block. It takes at least a cycle, which is the cost of each turn of a `rep`.
void Flow::execute(const Block& block, unsigned first, unsigned end) {
  task_.address = block.address_of(first);
  be_in_user();
  instructions_ += end - first;
  task_.clock +=
      std::max(1U, block.cycles * (end - first) / std::max<unsigned>(block.instructions, 1));
  task_.address = end < block.instructions ? block.address_of(end) : block.end();
}

void Flow::arrive(uint64_t address) {
  const auto [block, mark] = unsettled_;
  if (block != nullptr && leads_to(unsettled_, address)) {
    execute(*block, 0, block->instructions);
    return add_branch(*block, address);
  }
  if (block != nullptr && block->kind == BranchKind::kKernelEntry && mark == block->last_mark) {
    system_call();  // a trap, such as int3
  }
  if (unsettled_.block == nullptr) return arrive_from_kernel(address);

  execute(*block, 0, mark);
  // QEMU starts an instruction again to repeat a `rep`, or to run it with other threads stopped.
  if (address == task_.address) return;
  flush();
  machine_.interrupt(task_, handlers_.cause_of(address));
  task_.address = address;
  interrupted_.push_back(unsettled_);
}

void Flow::arrive_from_kernel(uint64_t address) {
  if (std::exchange(reached_, false) && address == task_.address) return;
  const bool returning = std::exchange(returning_, false);
  task_.address = address;
  if (interrupted_.size() > kMaxNestedSignals) {
    interrupted_.erase(interrupted_.begin(), interrupted_.end() - kMaxNestedSignals);
  }
  if (handlers_.contains(address)) {
    // Straight after another handler, this one inherits the place to return to.
    if (!returning) interrupted_.emplace_back();
    return;
  }
  if (!returning || interrupted_.empty()) return;
  const Visit visit = interrupted_.back();
  interrupted_.pop_back();
  if (visit.block == nullptr || address == visit.block->address_of(visit.mark)) return;
  if (!leads_to(visit, address)) return;
  execute(*visit.block, visit.mark, visit.block->instructions);
  add_branch(*visit.block, address);
}

void Flow::reach(uint64_t address) {
  arrive(address);
  flush();
  unsettled_ = {};
  reached_ = true;
}

void Flow::system_call() {
  const Block* block = std::exchange(unsettled_, {}).block;
  if (block == nullptr) return;
  execute(*block, 0, block->instructions);
  flush();
  machine_.system_call(task_);
}

void Flow::stop() {
  const auto [block, mark] = std::exchange(unsettled_, {});
  if (block != nullptr) execute(*block, 0, mark);
  flush();
}

}  // namespace branchline::emulate
