#include "query/counts/branch_counts.h"

#include <algorithm>
#include <iterator>
#include <span>

#include "base/radix_sort.h"

namespace branchline::query::counts {
namespace {

bool comes_before(const Edge& one, const Edge& other) {
  return one.from != other.from ? one.from < other.from : one.to < other.to;
}

// Adds up neighbours that are alike.
void fold(Edges& edges) {
  if (edges.empty()) return;
  auto last = edges.begin();
  for (const Edge edge : std::span(edges).subspan(1)) {
    const bool is_alike = ((edge.from ^ last->from) | (edge.to ^ last->to)) == 0;
    const uint64_t before = is_alike ? last->count : 0;
    last += is_alike ? 0 : 1;
    *last = {edge.from, edge.to, before + edge.count};
  }
  edges.erase(last + 1, edges.end());
}

// Few edges share a start, and most of those are in order already.
void sort_each_start(Edges& edges) {
  for (auto at = edges.begin();;) {
    at = std::is_sorted_until(at, edges.end(), comes_before);
    if (at == edges.end()) return;
    const auto differs = [from = at->from](const Edge& edge) { return edge.from != from; };
    const auto first = std::find_if(std::reverse_iterator(at), edges.rend(), differs).base();
    at = std::find_if(at, edges.end(), differs);
    std::ranges::sort(first, at, {}, &Edge::to);
  }
}

void sort_and_fold(Edges& edges, Edges& spare) {
  constexpr int kDigitBits = 9;  // more buckets would not stay in the cache
  // kOutside would cost more passes.
  const auto outside =
      std::ranges::partition(edges, [](const Edge& edge) { return edge.from != kOutside; });
  const std::span inside(edges.begin(), outside.begin());
  spare.resize(std::max(spare.size(), inside.size()));
  const auto sorted = radix_sorted<kDigitBits>(inside, std::span(spare),
                                               [](const Edge& edge) { return edge.from; });
  if (sorted.data() != inside.data()) std::ranges::copy(sorted, inside.begin());
  sort_each_start(edges);
  fold(edges);
}

void add_to(Edges& sum, Edges& more) {
  if (!more.empty()) sum = sum.empty() ? std::move(more) : sum_of(sum, more);
}

}  // namespace

Edges sum_of(const Edges& one, const Edges& other) {
  Edges sum(huge_pages());
  sum.reserve(one.size() + other.size());
  std::ranges::merge(one, other, std::back_inserter(sum), comes_before);
  fold(sum);
  return sum;
}

void BranchCounts::reserve(size_t edges) {
  lists_[kTaken].reserve(edges);
  lists_[0].reserve(edges);
  lists_[BranchRange::kAfterReturn].reserve(edges);
}

void BranchCounts::add(const BranchRange& branch_range, uint64_t count) {
  has_branch_ranges_ = true;
  const bool is_excursion = (branch_range.marks & BranchRange::kInterruption) != 0 &&
                            (branch_range.from == kOutside || branch_range.to == kOutside);
  if (!is_excursion) add_branch({branch_range.from, branch_range.to, count});
  if (branch_range.start != kOutside)
    add_range({branch_range.start, branch_range.from, count}, branch_range.marks & kRangeMarks);
}

void BranchCounts::sort() {
  Edges spare(huge_pages());
  for (Edges& edges : lists_) sort_and_fold(edges, spare);
}

void BranchCounts::add(BranchCounts other) {
  has_branch_ranges_ = has_branch_ranges_ || other.has_branch_ranges_;
  for (size_t list = 0; list < kLists; ++list) add_to(lists_[list], other.lists_[list]);
}

bool BranchCounts::empty() const {
  return !has_branch_ranges_ &&
         std::ranges::all_of(lists_, [](const Edges& edges) { return edges.empty(); });
}

Edges BranchCounts::ranges_begun(bool by_return) const {
  const uint8_t marks = by_return ? BranchRange::kAfterReturn : 0;
  return sum_of(lists_[marks], lists_[marks | BranchRange::kCutShort]);
}

}  // namespace branchline::query::counts
