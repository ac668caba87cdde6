#pragma once

#include <algorithm>
#include <functional>
#include <type_traits>
#include <vector>

namespace branchline::query::code {

// The top of a list.
template <typename Item>
struct Ranking {
  std::vector<Item> first;
  size_t size = 0;  // with the rest
};

// The `most` items that weigh most, as `describe` gives them. Equal ones keep their order.
template <typename Item, typename Describe = std::identity>
auto heaviest(std::vector<Item> items, size_t most, auto weight, Describe describe = {}) {
  std::ranges::stable_sort(items, std::greater(), weight);
  Ranking<std::decay_t<decltype(describe(items[0]))>> ranking{.size = items.size()};
  items.resize(std::min(items.size(), most));
  for (const Item& item : items) ranking.first.push_back(describe(item));
  return ranking;
}

}  // namespace branchline::query::code
