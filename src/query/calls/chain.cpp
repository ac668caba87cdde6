#include "query/calls/chain.h"

#include <algorithm>
#include <utility>

namespace branchline::query::calls {

bool is_main_stack(std::span<const Link> chain) {
  return std::ranges::any_of(chain, [](const Link& link) {
    return link.function != nullptr &&
           (link.function->bare_name == "main" || link.function->bare_name == "main.main");
  });
}

size_t common_length(std::span<const Link> a, std::span<const Link> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

bool agree(std::span<const Link> a, std::span<const Link> b) {
  return common_length(a, b) == std::min(a.size(), b.size());
}

Chains::Id Chains::extend(Id id, std::span<const Link> lower) {
  for (const Link& link : lower) {
    const Node node{link, id, nodes_[id].length + 1};
    const auto [entry, is_new] = ids_.try_emplace(node, nodes_.size());
    if (is_new) nodes_.push_back(node);
    id = entry->second;
  }
  return id;
}

Chain Chains::operator[](Id id) const {
  Chain chain(length(id));
  for (; id != kEmpty; id = nodes_[id].upper) chain[length(id) - 1] = nodes_[id].link;
  return chain;
}

bool Chains::agree(Id a, Id b) const {
  if (length(a) < length(b)) std::swap(a, b);
  while (length(a) > length(b)) a = nodes_[a].upper;
  return a == b;
}

}  // namespace branchline::query::calls
