#include "query/layout/call_chains.h"

#include <algorithm>
#include <list>
#include <map>
#include <numeric>
#include <utility>

namespace branchline::query::layout {
namespace {

struct CallCluster {
  std::list<uint32_t> functions;
  double size;
  double heat;
  uint32_t merged_into;  // or its own index

  double density() const { return heat / size; }
};

// For each function, itself if no other calls it.
std::vector<uint32_t> likeliest_callers(const Graph& graph) {
  std::map<std::pair<uint32_t, uint32_t>, double> calls;
  for (const Graph::Edge& edge : graph.edges) {
    if (edge.from != edge.to) calls[{edge.from, edge.to}] += static_cast<double>(edge.count);
  }
  std::vector<uint32_t> callers(graph.nodes.size());
  std::iota(callers.begin(), callers.end(), 0);
  std::vector<double> most(graph.nodes.size());
  for (const auto& [ends, count] : calls) {
    if (count <= most[ends.second]) continue;
    most[ends.second] = count;
    callers[ends.second] = ends.first;
  }
  return callers;
}

bool should_join(const CallCluster& caller, const CallCluster& callee) {
  // Beyond a huge page, being in one cluster does not bring two functions near.
  constexpr double kLargestCluster = 2 << 20;
  // Code that seldom runs must not thin out hot code, whichever of the two calls the other.
  constexpr double kMostDilution = 8;
  const double size = caller.size + callee.size;
  const double density = (caller.heat + callee.heat) / size;
  return size <= kLargestCluster &&
         density * kMostDilution >= std::max(caller.density(), callee.density()) &&
         callee.density() * kMostDilution * kMostDilution >= caller.density();
}

}  // namespace

Order call_chain_order(const Graph& functions) {
  std::vector<CallCluster> clusters;
  Order by_density;
  for (uint32_t index = 0; const Graph::Node& node : functions.nodes) {
    clusters.push_back({{index}, std::max(static_cast<double>(node.size), 1.0), node.heat, index});
    by_density.push_back(index++);
  }
  const auto sort_by_density = [&] {
    std::ranges::sort(by_density, {},
                      [&](uint32_t index) { return std::pair(-clusters[index].density(), index); });
  };
  const auto cluster_of = [&](uint32_t index) -> CallCluster& {
    while (clusters[index].merged_into != index) {
      uint32_t& next = clusters[index].merged_into;
      index = next = clusters[next].merged_into;
    }
    return clusters[index];
  };

  const std::vector<uint32_t> callers = likeliest_callers(functions);
  sort_by_density();
  for (const uint32_t function : by_density) {
    CallCluster& caller = cluster_of(callers[function]);
    CallCluster& callee = cluster_of(function);
    if (&caller == &callee || !should_join(caller, callee)) continue;
    caller.functions.splice(caller.functions.end(), callee.functions);
    caller.size += callee.size;
    caller.heat += callee.heat;
    callee.merged_into = caller.merged_into;
  }

  sort_by_density();
  Order order;
  for (const uint32_t index : by_density) {
    order.insert(order.end(), clusters[index].functions.begin(), clusters[index].functions.end());
  }
  return order;
}

}  // namespace branchline::query::layout
