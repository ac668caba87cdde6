// The tracker in a checkpoint. Each thread and each process is a part of its own, so that the many
// that are asleep take no room.

#include <ranges>
#include <unordered_set>

#include "index/packing.h"
#include "query/calls/function_numbers.h"
#include "query/calls/tracker.h"

namespace branchline::query::calls {
namespace {

constexpr uint64_t kProcess = uint64_t{1} << 32;  // in the key of a part, above its pid

}  // namespace

void Tracker::shared_fields(auto& io) {
  io(streams_, process_count_, switches_, coroutine_ends_, tokens_, stacks_, unknown_stacks_,
     unknown_landings_, overtaken_);
}

void Tracker::save(index::Checkpoint& checkpoint, FunctionNumbers& numbers) {
  index::Packer packer(&numbers);
  shared_fields(packer);
  checkpoint.parts.emplace_back(UINT64_MAX, packer.take());
  for (const uint32_t index : std::exchange(changed_threads_, {})) {
    threads_[index].has_changed = false;
    packer(threads_[index]);
    checkpoint.parts.emplace_back(index, packer.take());
  }
  for (const int32_t pid : std::exchange(changed_processes_, {})) {
    Process& process = processes_.at(pid);
    process.has_changed = false;
    packer(process);
    checkpoint.parts.emplace_back(kProcess | static_cast<uint32_t>(pid), packer.take());
  }
}

void Tracker::restore_part(uint64_t key, std::string_view bytes, FunctionNumbers& numbers) {
  index::Unpacker unpacker(bytes, &numbers);
  if (key == UINT64_MAX) return shared_fields(unpacker);
  if (key >= kProcess) return unpacker(processes_[static_cast<int32_t>(key)]);
  if (key >= threads_.size()) threads_.resize(key + 1);
  Tracked& thread = threads_[key];
  thread.stack = {};
  unpacker(thread);
  thread.index = key;
  threads_by_key_[thread.key] = &thread;
}

void Tracker::restore(std::span<const index::Checkpoint> checkpoints, FunctionNumbers& numbers,
                      bool as_selected) {
  std::unordered_set<uint64_t> restored;
  for (const index::Checkpoint& checkpoint : checkpoints | std::views::reverse) {
    for (const auto& [key, bytes] : checkpoint.parts) {
      if (restored.insert(key).second) restore_part(key, bytes, numbers);
    }
  }
  for (Tracked& thread : threads_) {
    if (thread.stream != SIZE_MAX) streams_[thread.stream].threads.insert(thread.index);
    if (as_selected) continue;
    thread.selected = thread.off_cpu = thread.in_gap = thread.exit_is_selected = false;
    thread.depth = 0;
    thread.exited_at = 0;
  }
  if (!as_selected) unknown_stacks_ = unknown_landings_ = 0;
}

}  // namespace branchline::query::calls
