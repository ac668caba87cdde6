#include "query/calls/call_tree.h"

#include <algorithm>

namespace branchline::query::calls {

std::vector<const Function*> CallTree::path_to(Node node) const {
  std::vector<const Function*> path;
  for (; node != kRoot; node = parent(node)) path.push_back(&function(node));
  std::ranges::reverse(path);
  return path;
}

CallTree::Node CallTree::find(Node parent, const Function& function) {
  for (size_t at = slot_of(parent, function.index);; at = (at + 1) & (slots_.size() - 1)) {
    const Slot& slot = slots_[at];
    if (slot.node == kRoot) return add(parent, function);
    if (slot.parent == parent && slot.function == function.index) return slot.node;
  }
}

CallTree::Node CallTree::add(Node parent, const Function& function) {
  const Node added = nodes_.size();
  nodes_.push_back({&function, parent});
  if (2 * nodes_.size() > slots_.size()) {
    slots_.assign(2 * slots_.size(), {});
    --shift_;
    for (Node node = 1; node < added; ++node) place(node);
  }
  place(added);
  return added;
}

void CallTree::place(Node node) {
  const Slot slot{parent(node), function(node).index, node};
  size_t at = slot_of(slot.parent, slot.function);
  while (slots_[at].node != kRoot) at = (at + 1) & (slots_.size() - 1);
  slots_[at] = slot;
}

}  // namespace branchline::query::calls
