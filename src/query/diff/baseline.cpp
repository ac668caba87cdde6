#include "query/diff/baseline.h"

#include <map>
#include <set>
#include <utility>

#include "query/diff/counterparts.h"

namespace branchline::query::diff {

Baseline::Baseline(const StackWeights& before, const StackWeights& after)
    : before(before),
      own(after.tree().size()),
      totals(after.tree().size()),
      is_gone(before.tree().size()) {
  using Node = StackWeights::Node;
  Both<std::set<const calls::Function*>> functions;
  add_functions(before.tree(), functions[0]);
  add_functions(after.tree(), functions[1]);
  const Counterparts counterparts(functions);

  std::map<std::pair<Node, uint32_t>, Node> children;  // by parent and function
  after.visit(after.totals(), 0, [&](Node node, uint32_t /*depth*/) {
    children.try_emplace(
        {after.tree().parent(node), counterparts.number_of(after.tree().function(node))}, node);
  });
  const std::vector<uint64_t> earlier = before.totals();
  totals[0] = earlier[0];
  std::vector<Node> later(before.tree().size());
  for (Node node = 1; node < later.size(); ++node) {
    const Node parent = before.tree().parent(node);
    const auto found =
        children.find({later[parent], counterparts.number_of(before.tree().function(node))});
    is_gone[node] = is_gone[parent] || found == children.end();
    if (is_gone[node]) continue;
    later[node] = found->second;
    own[later[node]] += before.own_weight(node);
    totals[later[node]] += earlier[node];
  }
}

}  // namespace branchline::query::diff
