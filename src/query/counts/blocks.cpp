#include "query/counts/blocks.h"

#include <algorithm>
#include <utility>

#include "base/prefetch.h"
#include "base/radix_sort.h"

namespace branchline::query::counts {
namespace {

using trace::Step;

constexpr uint64_t kHashFactor = 0x9e3779b97f4a7c15;
constexpr size_t kAhead = 12;  // blocks and slots are far from the cache

// Most functions lie within one part.
size_t part_of(const trace::Block& block) { return (block.offset >> 14) % BlockCounts::kParts; }

// Which of two threads stands for both must not depend on who came first.
bool is_preferred(const trace::Context& one, const trace::Context& other) {
  const auto rank = [](const trace::Context& context) {
    const history::Thread& thread = context.thread;
    return std::tuple(thread.identity, thread.tid, thread.memory.version, context.cpu);
  };
  return rank(one) < rank(other);
}

void hand_over(std::pmr::vector<BlockCount> counts, const BlockCounts::Take& take) {
  std::erase_if(counts, [](const BlockCount& count) { return count.runs == 0; });
  std::pmr::vector<BlockCount> spare(huge_pages());
  radix_sort(counts, spare,
             [](const BlockCount& count) { return static_cast<uint32_t>(count.address) >> 6; });
  radix_sort(counts, spare,
             [](const BlockCount& count) { return reinterpret_cast<uintptr_t>(count.context); });
  for (auto first = counts.begin(); first != counts.end();) {
    const auto end = std::find_if(first, counts.end(), [&](const BlockCount& count) {
      return count.context != first->context;
    });
    take({std::exchange(first, end), end});
  }
}

}  // namespace

void BlockCounts::add(const engine::Window& window, const Take& take) {
  Lists lists;
  for (const auto& item : window.items) {
    if (const auto* run = std::get_if<engine::Run>(&item)) sort_into(lists, *run, take);
  }
  for (size_t part = 0; part < kParts; ++part) add_to_part(part, lists[part], take);
}

void BlockCounts::empty_into(size_t part, const Take& take) {
  hand_over(parts_[part].take_slots(), take);
}

void BlockCounts::sort_into(Lists& lists, const engine::Run& run, const Take& take) {
  constexpr size_t kAtOnce = 256;
  using Mapping = std::pair<const trace::Region*, uint64_t>;
  const trace::Context* context = nullptr;
  std::map<Mapping, uint32_t> groups;
  auto group = groups.end();
  for (size_t i = 0; i < run.steps.size(); ++i) {
    if (i + kAhead < run.steps.size()) prefetch(run.steps[i + kAhead].block);
    const Step& step = run.steps[i];
    if (step.kind != Step::Kind::kRepeat || step.count == 0) continue;
    if (context == nullptr) context = keep(*run.context);
    const trace::Block& block = *step.block;
    const uint64_t address =
        step.count == block.count ? step.from - block.last_offset : step.address_of(0);
    const Mapping mapping(block.region, merges_threads_ ? 0 : address - block.offset);
    if (group == groups.end() || group->first != mapping) {
      group = groups.find(mapping);
      if (group == groups.end()) {
        group = groups.emplace(mapping, group_of(*context, block.image(), mapping.second)).first;
      }
    }
    const size_t part = part_of(block);
    lists[part].push_back(
        {address, step.to, &block, context, block.offset << 16 | step.count, group->second});
    if (lists[part].size() == kAtOnce) add_to_part(part, lists[part], take);
  }
}

void BlockCounts::add_to_part(size_t part, std::vector<BlockCount>& counts, const Take& take) {
  constexpr size_t kMostUsed = 3 << 14;
  if (counts.empty()) return;
  std::unique_lock lock(parts_[part].mutex);
  if (parts_[part].used + counts.size() > kMostUsed) {
    List full = parts_[part].take_slots();
    lock.unlock();
    hand_over(std::move(full), take);
    lock.lock();
  }
  parts_[part].add(counts);
  counts.clear();
}

const trace::Context* BlockCounts::keep(const trace::Context& context) {
  const history::Thread& thread = context.thread;
  const std::tuple key(thread.identity, thread.tid, context.cpu, thread.comm.data(),
                       thread.memory.version);
  const std::lock_guard lock(mutex_);
  return &contexts_.try_emplace(key, context).first->second;
}

uint32_t BlockCounts::group_of(const trace::Context& kept, const symbols::Image& image,
                               uint64_t bias) {
  const Group group = merges_threads_ ? Group(kept.thread.comm.data(),
                                              kept.thread.backdated_comm.data(), &image, bias)
                                      : Group(&kept, nullptr, &image, bias);
  const std::lock_guard lock(mutex_);
  return groups_.try_emplace(group, groups_.size()).first->second;
}

size_t BlockCounts::Part::first_slot(const BlockCount& count) const {
  const uint64_t key = (count.extent >> 16) + (uint64_t{count.group} << 32);
  return (key * kHashFactor >> 32) & (slots.size() - 1);
}

BlockCount& BlockCounts::Part::slot_for(const BlockCount& count) {
  for (size_t slot = first_slot(count);; ++slot) {
    BlockCount& found = slots[slot & (slots.size() - 1)];
    if (found.runs == 0 || (found.extent == count.extent && found.group == count.group)) {
      return found;
    }
  }
}

void BlockCounts::Part::add(std::span<const BlockCount> counts) {
  constexpr size_t kFirstSlots = 1 << 9;
  while (4 * (used + counts.size()) > 3 * slots.size()) {
    List old(std::max(2 * slots.size(), kFirstSlots), huge_pages());
    slots.swap(old);
    for (const BlockCount& moved : old) {
      if (moved.runs != 0) slot_for(moved) = moved;
    }
  }
  for (size_t i = 0; i < counts.size(); ++i) {
    if (i + kAhead < counts.size()) prefetch(&slots[first_slot(counts[i + kAhead])]);
    const BlockCount& count = counts[i];
    BlockCount& slot = slot_for(count);
    const uint64_t runs = slot.runs + count.runs;
    used += slot.runs == 0 ? 1 : 0;
    if (slot.runs == 0 ||
        (slot.context != count.context && is_preferred(*count.context, *slot.context))) {
      slot = count;
    }
    slot.runs = runs;
  }
}

BlockCounts::List BlockCounts::Part::take_slots() {
  used = 0;
  return std::exchange(slots, List(huge_pages()));
}

}  // namespace branchline::query::counts
