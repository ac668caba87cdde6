#include "query/counts/path_totals.h"

#include <atomic>

namespace branchline::query::counts {

void PathTotals::add(const trace::Batch& batch) {
  std::vector<uint64_t*> parts;
  for (const auto [path, count] : batch.hits.items()) {
    const size_t part = path / kPathsInPart;
    if (part >= parts.size()) parts.resize(part + 1);
    if (parts[part] == nullptr) parts[part] = totals_of(batch.path_table, part * kPathsInPart);
    std::atomic_ref(parts[part][path % kPathsInPart]).fetch_add(count, std::memory_order_relaxed);
  }
}

uint64_t* PathTotals::totals_of(const trace::PathTable* table, size_t first) {
  const std::lock_guard lock(mutex_);
  return totals_.try_emplace({table, first}, kPathsInPart).first->second.data();
}

std::vector<PathTotals::Part> PathTotals::parts() const {
  std::vector<Part> parts;
  parts.reserve(totals_.size());
  for (const auto& [place, totals] : totals_) parts.push_back({place.first, place.second, totals});
  return parts;
}

}  // namespace branchline::query::counts
