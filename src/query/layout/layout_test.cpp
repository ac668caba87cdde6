#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "query/layout/call_chains.h"
#include "query/layout/ext_tsp.h"

namespace branchline::query::layout {
namespace {

using enum Graph::Edge::IfAdjacent;

Graph blocks_with(size_t count, std::vector<Graph::Edge> edges) {
  return {std::vector<Graph::Node>(count, {16, 1}), std::move(edges)};
}

Order as_given(const Graph& graph) {
  Order order(graph.nodes.size());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

// The counts of a walk through blocks that each have two successors.
Graph random_function(uint32_t size, std::mt19937& random) {
  Graph graph;
  std::vector<uint32_t> odds;
  for (uint32_t block = 0; block < size; ++block) {
    graph.nodes.push_back({4 + random() % 60, 1});
    odds.push_back(random() % 100);
    for (int way = 0; way < 2; ++way) {
      graph.edges.push_back(
          {block, static_cast<uint32_t>(1 + random() % (size - 1)), 1, kFallsThrough});
    }
  }
  for (uint32_t block = 0, steps = 100 * size; steps > 0; --steps) {
    Graph::Edge& edge = graph.edges[2 * block + (random() % 100 < odds[block] ? 1 : 0)];
    ++edge.count;
    block = edge.to;
  }
  return graph;
}

TEST(ExtTsp, TheLikelySideFallsThrough) {
  const Graph diamond = blocks_with(4, {{0, 1, 1, kFallsThrough},
                                        {0, 2, 99, kFallsThrough},
                                        {1, 3, 1, kVanishes},
                                        {2, 3, 99, kFallsThrough}});
  EXPECT_EQ(ext_tsp_order(diamond), (Order{0, 2, 3, 1}));
}

TEST(ExtTsp, AJumpTableNeverFallsThrough) {
  const Graph table = blocks_with(4, {{0, 1, 100, kFallsThrough},
                                      {1, 2, 90, kStaysTaken},
                                      {0, 3, 50, kFallsThrough},
                                      {3, 2, 50, kVanishes}});
  EXPECT_EQ(ext_tsp_order(table), (Order{0, 1, 3, 2}));
}

TEST(ExtTsp, SmallFunctionsComeNearTheBestOfAllOrders) {
  std::mt19937 random(1);
  double found = 0;
  double possible = 0;
  for (int round = 0; round < 100; ++round) {
    const Graph graph = random_function(7, random);
    double best = 0;
    Order order = as_given(graph);
    do {
      best = std::max(best, ext_tsp_score(graph, order));
    } while (std::next_permutation(order.begin() + 1, order.end()));
    found += ext_tsp_score(graph, ext_tsp_order(graph));
    possible += best;
  }
  EXPECT_GT(found, 0.99 * possible);
}

TEST(ExtTsp, ALargeFunctionKeepsItsEntryAndEveryBlock) {
  std::mt19937 random(2);
  const Graph graph = random_function(1500, random);
  Order order = ext_tsp_order(graph);
  EXPECT_EQ(order.front(), 0U);
  EXPECT_GT(ext_tsp_score(graph, order), 10 * ext_tsp_score(graph, as_given(graph)));
  std::ranges::sort(order);
  EXPECT_EQ(order, as_given(graph));
}

TEST(CallChains, ACalleeFollowsItsMainCallerUnlessItIsFarColder) {
  const Graph functions = {{{100, 1}, {100, 5000}, {100, 9000}, {100, 4000}, {100, 6000}},
                           {{3, 0, 1}, {2, 1, 30}, {3, 1, 20}, {3, 1, 20}, {2, 4, 10}}};
  EXPECT_EQ(call_chain_order(functions), (Order{2, 4, 3, 1, 0}));
}

}  // namespace
}  // namespace branchline::query::layout
