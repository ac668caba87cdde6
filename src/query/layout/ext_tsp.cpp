// Each block starts as a chain of its own. The two chains whose merger gains most are merged, until
// no merger gains. One of the two may be cut first, which undoes an early choice or turns a loop.

#include "query/layout/ext_tsp.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <set>
#include <span>
#include <tuple>
#include <utility>

namespace branchline::query::layout {
namespace {

// An empty block gets a byte, so that blocks are adjacent only if they follow each other.
uint64_t room_for(const Graph::Node& block) { return std::max<uint64_t>(block.size, 1); }

double branch_score(const Graph::Edge& edge, uint64_t source_end, uint64_t target) {
  // The paper's, but for the bonus where an instruction is saved.
  constexpr double kFallThrough = 1;
  constexpr double kSavedJump = 1.05;
  constexpr double kShortJump = 0.1;
  constexpr double kForwardReach = 1024;
  constexpr double kBackwardReach = 640;

  using enum Graph::Edge::IfAdjacent;
  const auto count = static_cast<double>(edge.count);
  if (target == source_end && edge.if_adjacent != kStaysTaken) {
    return count * (edge.if_adjacent == kVanishes ? kSavedJump : kFallThrough);
  }
  const double distance = target >= source_end
                              ? static_cast<double>(target - source_end) / kForwardReach
                              : static_cast<double>(source_end - target) / kBackwardReach;
  return distance < 1 ? count * kShortJump * (1 - distance) : 0;
}

class BlockChains {
 public:
  explicit BlockChains(const Graph& graph)
      : graph_(graph), places_(graph.nodes.size()), chains_(graph.nodes.size()) {
    for (uint32_t block = 0; block < chains_.size(); ++block) {
      places_[block] = {block, 0, 0};
      chains_[block] = {{block}, room_for(graph.nodes[block]), graph.nodes[block].heat};
    }
    for (const Graph::Edge& edge : graph.edges) {
      if (edge.from == edge.to) continue;
      links_[ends(edge.from, edge.to)].edges.push_back(&edge);
      chains_[edge.from].neighbours.insert(edge.to);
      chains_[edge.to].neighbours.insert(edge.from);
    }
    for (auto& [pair, link] : links_) offer(pair, link);
  }

  Order order() {
    while (!offers_.empty()) merge(links_.at(offers_.begin()->second).best);
    std::vector<const Chain*> left;
    for (const Chain& chain : chains_) {
      if (!chain.blocks.empty()) left.push_back(&chain);
    }
    std::ranges::sort(left, {}, [](const Chain* chain) {
      const uint32_t first = chain->blocks.front();
      return std::tuple(first != 0, -chain->heat / static_cast<double>(chain->size), first);
    });
    Order order;
    for (const Chain* chain : left)
      order.insert(order.end(), chain->blocks.begin(), chain->blocks.end());
    return order;
  }

 private:
  // In blocks. These bound the work for each edge, however large the function is.
  static constexpr size_t kCutAnywhere = 24;
  static constexpr size_t kCutAtLinks = 128;
  static constexpr size_t kLongestChain = 1024;

  using Edges = std::vector<const Graph::Edge*>;
  using Pair = std::pair<uint32_t, uint32_t>;

  struct Place {
    uint32_t chain;
    uint32_t index;
    uint64_t offset;
  };
  struct Chain {
    std::vector<uint32_t> blocks;
    uint64_t size;
    double heat;
    Edges inner;
    std::set<uint32_t> neighbours;
  };

  // The host is cut into a head and a tail, and the guest stays whole.
  enum Piece : uint8_t { kHead, kTail, kGuest };
  using Shape = std::array<Piece, 3>;
  struct Merger {
    uint32_t host = 0;
    uint32_t guest = 0;
    size_t cut = 0;  // the blocks in the head; at least one
    Shape shape{};
    double gain = 0;
  };
  struct Link {
    Edges edges;
    Merger best;
  };

  static Pair ends(uint32_t one, uint32_t other) { return std::minmax(one, other); }

  std::span<const uint32_t> blocks_of(const Merger& merger, Piece piece) const {
    if (piece == kGuest) return chains_[merger.guest].blocks;
    const std::span host = chains_[merger.host].blocks;
    return piece == kHead ? host.first(merger.cut) : host.subspan(merger.cut);
  }

  uint64_t end_of(uint32_t block) const {
    return places_[block].offset + room_for(graph_.nodes[block]);
  }

  double gain_of(const Merger& merger, const Edges& between) const {
    std::array<uint64_t, 3> shifts{};
    uint64_t size = 0;
    for (const Piece piece : merger.shape) {
      const std::span blocks = blocks_of(merger, piece);
      if (blocks.empty()) continue;
      if (blocks.front() == 0 && size != 0) return 0;  // it would displace the entry
      shifts[piece] = size - places_[blocks.front()].offset;
      size = end_of(blocks.back()) + shifts[piece];
    }
    const auto piece_of = [&](uint32_t block) {
      if (places_[block].chain == merger.guest) return kGuest;
      return places_[block].index < merger.cut ? kHead : kTail;
    };
    const auto new_score = [&](const Graph::Edge& edge) {
      return branch_score(edge, end_of(edge.from) + shifts[piece_of(edge.from)],
                          places_[edge.to].offset + shifts[piece_of(edge.to)]);
    };
    double gain = 0;
    for (const Graph::Edge* edge : between) gain += new_score(*edge);
    if (blocks_of(merger, kTail).empty()) return gain;
    for (const Graph::Edge* edge : chains_[merger.host].inner) {
      if (piece_of(edge->from) == piece_of(edge->to)) continue;
      gain += new_score(*edge) - branch_score(*edge, end_of(edge->from), places_[edge->to].offset);
    }
    return gain;
  }

  // A longer chain is cut only where that lets a branch to or from the guest fall through.
  std::vector<size_t> cuts_of(uint32_t host, uint32_t guest, const Edges& between) const {
    const size_t length = chains_[host].blocks.size();
    std::vector<size_t> cuts;
    if (length <= kCutAnywhere) {
      for (size_t cut = 1; cut < length; ++cut) cuts.push_back(cut);
    } else if (length <= kCutAtLinks) {
      for (const Graph::Edge* edge : between) {
        if (edge->to == chains_[guest].blocks.front())
          cuts.push_back(places_[edge->from].index + 1);
        if (edge->from == chains_[guest].blocks.back()) cuts.push_back(places_[edge->to].index);
      }
      std::erase_if(cuts, [&](size_t cut) { return cut == 0 || cut == length; });
    }
    return cuts;
  }

  void offer(Pair pair, Link& link) {
    constexpr std::array<Shape, 4> kCutShapes = {{{kHead, kGuest, kTail},
                                                  {kGuest, kTail, kHead},
                                                  {kTail, kHead, kGuest},
                                                  {kTail, kGuest, kHead}}};
    link.best = {};
    if (chains_[pair.first].blocks.size() + chains_[pair.second].blocks.size() > kLongestChain)
      return;
    const auto consider = [&](Merger merger) {
      merger.gain = gain_of(merger, link.edges);
      if (merger.gain > link.best.gain) link.best = merger;
    };
    for (const auto& [host, guest] : {pair, Pair(pair.second, pair.first)}) {
      consider({host, guest, chains_[host].blocks.size(), {kHead, kTail, kGuest}});
      for (const size_t cut : cuts_of(host, guest, link.edges)) {
        for (const Shape& shape : kCutShapes) consider({host, guest, cut, shape});
      }
    }
    if (link.best.gain > 0) offers_.emplace(-link.best.gain, pair);
  }

  void merge(Merger merger) {
    for (const uint32_t chain : {merger.host, merger.guest}) {
      for (const uint32_t neighbour : chains_[chain].neighbours) {
        const Pair pair = ends(chain, neighbour);
        offers_.erase({-links_.at(pair).best.gain, pair});
      }
    }
    std::vector<uint32_t> blocks;
    for (const Piece piece : merger.shape) {
      const std::span part = blocks_of(merger, piece);
      blocks.insert(blocks.end(), part.begin(), part.end());
    }
    Chain& host = chains_[merger.host];
    const Chain guest = std::exchange(chains_[merger.guest], {});
    host.blocks = std::move(blocks);
    host.heat += guest.heat;
    host.size = 0;
    for (uint32_t index = 0; const uint32_t block : host.blocks) {
      places_[block] = {merger.host, index++, host.size};
      host.size = end_of(block);
    }

    const auto take = [](Edges& edges, const Edges& more) {
      edges.insert(edges.end(), more.begin(), more.end());
    };
    take(host.inner, guest.inner);
    for (const uint32_t neighbour : guest.neighbours) {
      const auto link = links_.extract(ends(merger.guest, neighbour));
      chains_[neighbour].neighbours.erase(merger.guest);
      if (neighbour == merger.host) {
        take(host.inner, link.mapped().edges);
        continue;
      }
      take(links_[ends(merger.host, neighbour)].edges, link.mapped().edges);
      chains_[neighbour].neighbours.insert(merger.host);
      host.neighbours.insert(neighbour);
    }
    for (const uint32_t neighbour : host.neighbours) {
      const Pair pair = ends(merger.host, neighbour);
      offer(pair, links_.at(pair));
    }
  }

  const Graph& graph_;
  std::vector<Place> places_;  // by block
  std::vector<Chain> chains_;
  std::map<Pair, Link> links_;
  std::set<std::pair<double, Pair>> offers_;  // the greatest gain first
};

}  // namespace

double ext_tsp_score(const Graph& blocks, const Order& order) {
  std::vector<uint64_t> starts(blocks.nodes.size());
  uint64_t size = 0;
  for (const uint32_t block : order) {
    starts[block] = size;
    size += room_for(blocks.nodes[block]);
  }
  double score = 0;
  for (const Graph::Edge& edge : blocks.edges) {
    score +=
        branch_score(edge, starts[edge.from] + room_for(blocks.nodes[edge.from]), starts[edge.to]);
  }
  return score;
}

Order ext_tsp_order(const Graph& blocks) {
  Order given(blocks.nodes.size());
  std::iota(given.begin(), given.end(), 0);
  const Order found = BlockChains(blocks).order();
  return ext_tsp_score(blocks, found) > ext_tsp_score(blocks, given) ? found : given;
}

}  // namespace branchline::query::layout
