#include "engine/tallies.h"

#include <algorithm>
#include <utility>

#include "base/radix_sort.h"

namespace branchline::engine {

using trace::Step;

namespace {

constexpr ptrdiff_t kLookahead = 12;

size_t hash(uint64_t address, uint32_t context) {
  return (address + (uint64_t{context} << 32)) * 0x9e3779b97f4a7c15 >> 32;
}

}  // namespace

void Tallies::absorb(trace::Batch& batch) {
  const std::span<Step> steps = batch.steps();
  Step* kept = steps.data();
  for (size_t i = 0; i < batch.segments.size(); ++i) {
    auto& [first, context] = batch.segments[i];
    const auto own = steps.first(batch.end_of_segment(i)).subspan(first);
    first = kept - steps.data();
    const uint32_t number = number_of(context);
    for (const Step& step : own) {
      if (&step + kLookahead < std::to_address(own.end()) && !table_.empty()) {
        __builtin_prefetch(&table_[hash((&step)[kLookahead].from, number) & (table_.size() - 1)]);
      }
      const bool whole = step.kind == Step::Kind::kRepeat && step.count == step.last + 1;
      if (!whole || !add({step.from, step.to, step.block, number, step.count})) *kept++ = step;
    }
  }
  batch.commit(kept);
}

uint32_t Tallies::number_of(const trace::Context& context) {
  const history::Thread& thread = context.thread;
  const auto [entry, is_new] = numbers_.try_emplace(
      {thread.identity, thread.tid, context.cpu, thread.comm.data(), thread.memory.version},
      contexts_.size());
  if (is_new) contexts_.push_back(context);
  return entry->second;
}

// Each worker has its own blocks, so a block is known by where it ends and by its length.
Tallies::Entry& Tallies::slot_for(const Entry& entry) {
  for (size_t slot = hash(entry.from, entry.context);; ++slot) {
    Entry& found = table_[slot & (table_.size() - 1)];
    if (found.repeats == 0 || (found.from == entry.from && found.context == entry.context &&
                               found.count == entry.count)) {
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
    if (i == 0 || entry.context != entries[i - 1].context) {
      batch->segments.push_back({i, contexts_[entry.context]});
    }
    batch->add({.from = entry.from,
                .to = entry.repeats,
                .block = entry.block,
                .last = static_cast<uint16_t>(entry.count - 1),
                .count = entry.count,
                .kind = Step::Kind::kRepeat});
  }
  return batch;
}

}  // namespace branchline::engine
