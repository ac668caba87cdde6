#include "query/contexts/context_tree.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace branchline::query::contexts {

size_t ContextTree::KeyHash::operator()(const Key& key) const {
  const auto& [parent, call] = key;
  const uint64_t callee = call.name.empty() ? call.function : std::hash<std::string>()(call.name);
  return ((call.site << 24) + parent) * 0x9e3779b97f4a7c15 + callee;
}

ContextTree::Node ContextTree::child(Node parent, Call call) {
  if (parent == kRoot) call.site = kOutside;
  const auto [entry, is_new] = numbers_.try_emplace({parent, std::move(call)}, nodes_.size());
  if (is_new) nodes_.push_back(entry->first);
  return entry->second;
}

std::vector<ContextTree::Node> ContextTree::in_order() const {
  std::vector<Node> by_parent(size() - 1);
  std::iota(by_parent.begin(), by_parent.end(), 1);
  const auto key_of = [this](Node node) -> const Key& { return nodes_[node]; };
  std::ranges::sort(by_parent, {}, key_of);
  std::vector<Node> order = {kRoot};
  for (size_t next = 0; next < order.size(); ++next) {
    const auto children = std::ranges::equal_range(by_parent, order[next], {},
                                                   [this](Node node) { return parent(node); });
    std::ranges::copy(children, std::back_inserter(order));
  }
  return order;
}

std::vector<ContextTree::Node> ContextTree::cut(std::span<const uint64_t> totals, uint64_t most,
                                                bool only_outermost) {
  const std::vector<Key> old = std::exchange(nodes_, {Key()});
  numbers_.clear();
  std::vector<Node> moved(old.size());
  const auto is_cold = [&](Node node) { return old[node].first != kRoot && totals[node] <= most; };
  for (Node node = 1; node < old.size(); ++node) {
    const auto& [parent, call] = old[node];
    const bool is_cut = is_cold(node) && !(only_outermost && is_cold(parent));
    moved[node] = child(is_cut ? kRoot : moved[parent], call);
  }
  return moved;
}

// A call may be hot in sum, and cold in each of the many ways to its caller. So cold contexts lose
// their outer frames first, which lets the rest of them add up.
std::vector<ContextTree::Node> ContextTree::trim(std::span<const uint64_t> weights, size_t budget) {
  constexpr int kRounds = 6;
  std::vector<Node> numbers(size());
  std::iota(numbers.begin(), numbers.end(), 0);
  for (int round = 1; round <= kRounds; ++round) {
    std::vector<uint64_t> totals(size());
    for (size_t old = 0; old < numbers.size(); ++old) totals[numbers[old]] += weights[old];
    std::vector<uint64_t> ranked;
    for (Node node = size() - 1; node != kRoot; --node) {
      totals[parent(node)] += totals[node];
      if (parent(node) != kRoot) ranked.push_back(totals[node]);
    }
    if (ranked.size() <= budget) break;
    std::ranges::nth_element(ranked, ranked.begin() + budget, std::greater());
    const std::vector<Node> moved = cut(totals, ranked[budget], round != kRounds && budget != 0);
    for (Node& number : numbers) number = moved[number];
  }
  return numbers;
}

}  // namespace branchline::query::contexts
