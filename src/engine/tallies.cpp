#include "engine/tallies.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/prefetch.h"
#include "base/radix_sort.h"

namespace branchline::engine {

using trace::Step;

void Tallies::absorb(trace::Batch& batch) {
  const std::span<Step> steps = batch.steps();
  Step* kept = steps.data();
  for (size_t i = 0; i < batch.segments.size(); ++i) {
    auto& [first, context] = batch.segments[i];
    const auto own = steps.first(batch.end_of_segment(i)).subspan(first);
    first = kept - steps.data();
    absorb(own, number_of(context), kept);
  }
  batch.commit(kept);
}

// Blocks and slots are far from the cache, so a few of each are fetched together.
void Tallies::absorb(std::span<const Step> steps, uint32_t context, Step*& kept) {
  constexpr size_t kTogether = 16;
  const uint32_t owner = owner_of(context);
  std::pair<const trace::Region*, uint64_t> last_mapping;
  uint32_t group = 0;
  std::array<Entry, kTogether> entries;
  while (!steps.empty()) {
    const auto some = steps.first(std::min(steps.size(), kTogether));
    steps = steps.subspan(some.size());
    for (const Step& step : steps.first(std::min(steps.size(), kTogether))) prefetch(step.block);
    for (size_t i = 0; i < some.size(); ++i) {
      const Step& step = some[i];
      entries[i] = {};
      if (step.kind != Step::Kind::kRepeat || step.count != step.block->count) continue;
      const trace::Block& block = *step.block;
      const uint64_t bias = merges_threads_ ? 0 : step.from - block.offset - block.last_offset;
      if (const std::pair<const trace::Region*, uint64_t> mapping(block.region, bias);
          std::exchange(last_mapping, mapping) != mapping) {
        group = groups_.try_emplace({owner, &block.image(), bias}, groups_.size()).first->second;
      }
      entries[i] = {step.from, step.to, &block, context, group, block.offset << 16 | block.count};
      if (!table_.empty()) prefetch(&table_[first_slot(entries[i])]);
    }
    for (size_t i = 0; i < some.size(); ++i) {
      if (entries[i].repeats == 0 || !add(entries[i])) *kept++ = some[i];
    }
  }
}

uint32_t Tallies::number_of(const trace::Context& context) {
  const history::Thread& thread = context.thread;
  const auto [entry, is_new] = numbers_.try_emplace(
      {thread.identity, thread.tid, context.cpu, thread.comm.data(), thread.memory.version},
      contexts_.size());
  if (is_new) contexts_.push_back(context);
  return entry->second;
}

uint32_t Tallies::owner_of(uint32_t context) {
  if (!merges_threads_) return context;
  const history::Thread& thread = contexts_[context].thread;
  const std::pair names(thread.comm.data(), thread.backdated_comm.data());
  return names_.try_emplace(names, names_.size()).first->second;
}

size_t Tallies::first_slot(const Entry& entry) const {
  const uint64_t key = (entry.extent >> 16) + (uint64_t{entry.group} << 32);
  return (key * 0x9e3779b97f4a7c15 >> 32) & (table_.size() - 1);
}

Tallies::Entry& Tallies::slot_for(const Entry& entry) {
  for (size_t slot = first_slot(entry);; ++slot) {
    Entry& found = table_[slot & (table_.size() - 1)];
    if (found.repeats == 0 || (found.extent == entry.extent && found.group == entry.group)) {
      return found;
    }
  }
}

bool Tallies::add(const Entry& entry) {
  constexpr size_t kFirstSlots = size_t{1} << 12;
  constexpr size_t kMostSlots = size_t{1} << 20;
  const auto is_crowded = [this] { return 4 * used_ >= 3 * table_.size(); };
  if (is_crowded() && table_.size() < kMostSlots) {
    std::pmr::vector<Entry> old(std::max(4 * table_.size(), kFirstSlots), huge_pages());
    table_.swap(old);
    for (const Entry& moved : old) {
      if (moved.repeats != 0) slot_for(moved) = moved;
    }
  }
  Entry& slot = slot_for(entry);
  if (slot.repeats != 0) {
    slot.repeats += entry.repeats;
    return true;
  }
  if (is_crowded()) return false;
  slot = entry;
  ++used_;
  return true;
}

std::unique_ptr<trace::Batch> Tallies::take() {
  if (std::exchange(used_, 0) == 0) return nullptr;
  std::pmr::vector<Entry> entries(huge_pages());
  entries.swap(table_);
  std::erase_if(entries, [](const Entry& entry) { return entry.repeats == 0; });
  std::pmr::vector<Entry> spare(huge_pages());
  radix_sort(entries, spare,
             [](const Entry& entry) { return static_cast<uint32_t>(entry.from) >> 6; });
  radix_sort(entries, spare, [](const Entry& entry) { return entry.context; });
  auto batch = std::make_unique<trace::Batch>();
  batch->room(entries.size());
  for (size_t i = 0; i < entries.size(); ++i) {
    const Entry& entry = entries[i];
    const auto count = static_cast<uint16_t>(entry.extent);
    if (i == 0 || entry.context != entries[i - 1].context) {
      batch->segments.push_back({i, contexts_[entry.context]});
    }
    batch->add({.from = entry.from,
                .to = entry.repeats,
                .block = entry.block,
                .last = static_cast<uint16_t>(count - 1),
                .count = count,
                .kind = Step::Kind::kRepeat});
  }
  return batch;
}

}  // namespace branchline::engine
