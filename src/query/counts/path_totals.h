#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "trace/batch.h"

namespace branchline::query::counts {

// How often the paths of each decoder's table were taken. They are spelt out once, at the end.
class PathTotals {
 public:
  // Work for one task.
  struct Part {
    const trace::PathTable* table;
    size_t first;
    std::span<const uint64_t> totals;
  };

  // From any thread.
  void add(const trace::Batch& batch);
  std::vector<Part> parts() const;

 private:
  static constexpr uint32_t kPathsInPart = 1 << 14;

  uint64_t* totals_of(const trace::PathTable* table, size_t first);

  std::mutex mutex_;
  std::map<std::pair<const trace::PathTable*, size_t>, std::vector<uint64_t>> totals_;
};

}  // namespace branchline::query::counts
