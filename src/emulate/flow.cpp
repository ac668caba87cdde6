#include "emulate/flow.h"

#include <algorithm>
#include <csignal>
#include <utility>

namespace branchline::emulate {
namespace {

constexpr size_t kBranchesPerBatch = 256;

Cause cause_of(int signal) {
  if (signal == SIGSEGV || signal == SIGBUS) return Cause::kDataFault;
  if (signal == SIGILL) return Cause::kUndefinedInstruction;
  return signal == SIGTRAP ? Cause::kBreakpoint : Cause::kInterrupt;
}

}  // namespace

inline bool Flow::leads_to(Visit visit, uint64_t address) const {
  const Block& block = *visit.block;
  if (visit.mark != block.last_mark) return false;
  switch (block.kind) {
    case BranchKind::kNone: return address == block.end();
    case BranchKind::kConditional: return (address == block.target) | (address == block.end());
    case BranchKind::kJump:
    case BranchKind::kCall: return address == block.target;
    case BranchKind::kKernelEntry: return false;
    default: return true;
  }
}

inline void Flow::add_branch(const Block& block, uint64_t to) {
  task_.address = to;
  if (block.kind == BranchKind::kNone) return;
  branches_.push_back({task_.clock, block.address + block.last_offset, to,
                       static_cast<uint8_t>(block.size - block.last_offset), block.kind});
  if (branches_.size() == kBranchesPerBatch) flush();
}

inline bool Flow::is_in_place(uint64_t address) const {
  return address - place_.range.start < place_.range.end - place_.range.start;
}

inline void Flow::be_in_user(uint64_t address) {
  if (!is_in_place(address) || !task_.in_user || task_.clock >= task_.next_tick) [[unlikely]] {
    prepare_to_run(address);
  }
}

void Flow::prepare_to_run(uint64_t address) {
  if (!is_in_place(address)) {
    leave_code();
    place_ = code_.place_of(address);
  }
  const bool is_new = task_.time_stated < place_.times->valid_from + kCyclesApart;
  if (!is_new && task_.in_user && task_.clock < task_.next_tick) return;
  flush();
  if (is_new) machine_.enter_code(task_, place_.times->valid_from);
  if (task_.in_user && task_.clock >= task_.next_tick) machine_.tick(task_);
  if (!task_.in_user) machine_.enter_user(task_);
}

// A branch's target is looked up in the maps of the branch's time. So a thread that is behind waits
// for new code ahead of the block that leads there.
inline void Flow::wait_for_code(uint64_t target) {
  if (is_in_place(target)) [[likely]]
    return;
  const uint64_t valid_from = code_.place_of(target).times->valid_from;
  if (task_.clock >= valid_from) return;
  flush();
  machine_.enter_code(task_, valid_from);
}

void Flow::leave_code() {
  CodeTimes* times = std::exchange(place_, {}).times;
  if (times != nullptr) times->last_used = std::max(times->last_used, task_.clock);
}

void Flow::flush() {
  if (!branches_.empty()) machine_.run(task_, branches_);
  branches_.clear();
}

// A block that was left early has got as far as its last mark.
const std::string* Flow::trigger_in(Visit visit) const {
  const Block& block = *visit.block;
  const auto& triggers = code_.triggers();
  const auto next = std::ranges::lower_bound(triggers, block.address, {}, &Keeper::Place::address);
  if (next == triggers.end() || next->address >= block.end()) return nullptr;
  const bool is_reached =
      visit.mark == block.last_mark || next->address <= block.address_of(visit.mark);
  return is_reached ? next->name : nullptr;
}

void Flow::fire_trigger() {
  if (trigger_ == nullptr) return;
  machine_.keep(
      {.cause = perfdata::Trigger::Cause::kPlace, .name = *std::exchange(trigger_, nullptr)},
      &task_);
}

// A trigger fires once its block is settled, so that the trace shows the place.
size_t Flow::run(std::span<const uint64_t> words) {
  if (code_.triggers().empty() && trigger_ == nullptr) return follow(words);
  if (trigger_ != nullptr) reach(channel_.block_of(words[0]).address);
  size_t count = 0;
  const std::string* trigger = nullptr;
  while (trigger == nullptr && count < words.size() && (words[count] & Message::kFlag) == 0) {
    const uint64_t word = words[count++];
    trigger = trigger_in({&channel_.block_of(word), mark_of(word)});
  }
  follow(words.first(count));
  trigger_ = trigger;
  return count;
}

size_t Flow::follow(std::span<const uint64_t> words) {
  size_t count = 0;
  for (const uint64_t word : words) {
    if ((word & Message::kFlag) != 0) break;
    const Block& next = channel_.block_of(word);
    if (unsettled_.block != nullptr && leads_to(unsettled_, next.address)) [[likely]] {
      wait_for_code(next.address);
      be_in_user(unsettled_.block->address);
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

// Runs a block up to an instruction. It takes at least a cycle, the cost of each turn of a `rep`.
void Flow::execute(const Block& block, unsigned end) {
  task_.address = block.address;
  be_in_user(block.address);
  instructions_ += end;
  task_.clock += std::max(1U, block.cycles * end / std::max<unsigned>(block.instructions, 1));
  task_.address = end < block.instructions ? block.address_of(end) : block.end();
}

void Flow::arrive(uint64_t address) {
  const auto [block, mark] = unsettled_;
  if (block != nullptr && leads_to(unsettled_, address)) {
    execute(*block, block->instructions);
    return add_branch(*block, address);
  }
  if (block != nullptr && block->kind == BranchKind::kKernelEntry && mark == block->last_mark) {
    system_call();  // a trap, such as int3
  } else if (block != nullptr) {
    // QEMU starts an instruction again to repeat a `rep`, or to run it with other threads stopped.
    execute(*block, mark);
  }
  if (address == task_.address) return;
  flush();
  machine_.interrupt(task_);
  task_.address = address;
}

void Flow::reach(uint64_t address) {
  arrive(address);
  flush();
  unsettled_ = {};
  fire_trigger();
}

void Flow::signal(uint64_t address, int number) {
  const auto [block, mark] = unsettled_;
  const bool may_be_fault = number == SIGFPE || cause_of(number) != Cause::kInterrupt;
  // A branch that has faulted would seem to have gone to itself.
  if (may_be_fault && block != nullptr && address == block->address_of(mark)) {
    stop();
  } else {
    reach(address);
  }
  machine_.interrupt(task_, cause_of(number));
}

void Flow::system_call() {
  const Block* block = std::exchange(unsettled_, {}).block;
  if (block == nullptr) return;
  execute(*block, block->instructions);
  flush();
  machine_.system_call(task_);
  fire_trigger();
}

void Flow::stop() {
  const auto [block, mark] = std::exchange(unsettled_, {});
  if (block != nullptr) execute(*block, mark);
  flush();
  fire_trigger();
}

}  // namespace branchline::emulate
