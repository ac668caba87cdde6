#include "query/counts/branch_range_table.h"

#include <utility>

namespace branchline::query::counts {

void BranchRangeTable::insert(Entry& slot, const Entry& entry) {
  constexpr size_t kSlotsPerEntry = 2;  // a collision costs a mispredicted branch
  slot = entry;
  if (++used_ * kSlotsPerEntry <= slots_.size()) return;
  --shift_;
  used_ = 0;
  for (const Entry& old :
       std::exchange(slots_, std::pmr::vector<Entry>(2 * slots_.size(), huge_pages()))) {
    if (old.count != 0) add(old.branch_range, old.count);
  }
}

}  // namespace branchline::query::counts
