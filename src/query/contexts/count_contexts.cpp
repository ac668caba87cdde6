#include "query/contexts/count_contexts.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "base/radix_sort.h"
#include "query/calls/walk.h"
#include "query/contexts/follower.h"
#include "query/contexts/piece_counts.h"

namespace branchline::query::contexts {
namespace {

using counts::kNoTarget;

// Keeps the answers of a TargetOf, for one thread.
class KnownTargets {
 public:
  explicit KnownTargets(const counts::TargetOf& target_of) : target_of_(target_of) {}

  uint32_t of(const symbols::Image* image) {
    if (image == last_.first) return last_.second;
    const auto [entry, is_new] = known_.try_emplace(image, kNoTarget);
    if (is_new && image != nullptr) entry->second = target_of_(*image);
    return (last_ = *entry).second;
  }

 private:
  const counts::TargetOf& target_of_;
  std::unordered_map<const symbols::Image*, uint32_t> known_;
  std::pair<const symbols::Image*, uint32_t> last_ = {nullptr, kNoTarget};
};

// Divides what a pass has counted among the targets.
class Projection {
 public:
  using Node = ContextTree::Node;

  Projection(const Follower& follower, const counts::TargetOf& target_of, bool has_times)
      : follower_(follower),
        contexts_(follower.contexts()),
        target_of_(target_of),
        has_times_(has_times) {
    KnownTargets targets(target_of);
    places_.resize(contexts_.size());
    for (Node context = 1; context < contexts_.size(); ++context) {
      const uint32_t target =
          targets.of(follower.callee(contexts_[context].function).function->identity.image);
      places_[context].target = target;
      if (target != kNoTarget) binary(target).own.push_back(context);
    }
  }

  void plant_trees(size_t budget) {
    std::vector<Node> nodes(contexts_.size());
    for (uint32_t target = 0; target < binaries_.size(); ++target) {
      Binary& one = binaries_[target];
      std::ranges::fill(nodes, ContextTree::kRoot);
      std::vector<uint64_t> weights;
      for (const Node context : one.own) {
        const Node node = node_of(context, target, nodes);
        weights.resize(one.tree.size());
        weights[node] += contexts_[context].instructions;
      }
      weights.resize(one.tree.size());
      const std::vector<Node> kept = one.tree.trim(weights, budget);
      one.tallies.resize(one.tree.size());
      for (const Node context : one.own) {
        Tally& tally = one.tallies[places_[context].node = kept[nodes[context]]];
        tally.entries += contexts_[context].entries;
        tally.instructions += contexts_[context].instructions;
        tally.time += has_times_ ? contexts_[context].time : 0;
      }
    }
  }

  void add_calls() {
    for (const Follower::Arc& arc : follower_.arcs()) {
      const auto [target, node] = places_[arc.caller];
      if (target == kNoTarget || arc.calls == 0 || arc.site == kOutside) continue;
      binaries_[target].tallies[node].calls[call_to(arc.callee, arc.site, target)] += arc.calls;
    }
  }

  void add_code(std::vector<PieceCounts> counted, const calls::PieceCode& pieces, TaskPool& pool);

  std::vector<ContextCounts> finish() {
    std::vector<ContextCounts> all;
    all.reserve(binaries_.size());
    for (Binary& one : binaries_) all.emplace_back(std::move(one.tree), std::move(one.tallies));
    return all;
  }

 private:
  struct Binary {
    std::vector<Node> own;  // the follower's contexts whose functions it has
    ContextTree tree;
    std::vector<Tally> tallies{1};
  };

  struct Place {
    uint32_t target = kNoTarget;
    Node node = ContextTree::kRoot;
  };

  Binary& binary(uint32_t target) {
    if (target >= binaries_.size()) binaries_.resize(target + 1);
    return binaries_[target];
  }

  Call call_to(Node context, uint64_t site, uint32_t target) const {
    const Follower::Callee& callee = follower_.callee(contexts_[context].function);
    if (places_[context].target == target && callee.start != kOutside) return {site, callee.start};
    const auto* symbol = callee.function->symbol;
    const bool has_name = symbol != nullptr && !symbol->linkage_name.empty();
    return {site, kOutside,
            has_name ? std::string(symbol->linkage_name) : callee.function->bare_name};
  }

  Node node_of(Node context, uint32_t target, std::vector<Node>& nodes) {
    if (context == Follower::kRoot || nodes[context] != ContextTree::kRoot) return nodes[context];
    const Follower::Context& own = contexts_[context];
    const uint64_t site = places_[own.parent].target == target ? own.site : kOutside;
    const Node parent = node_of(own.parent, target, nodes);
    return nodes[context] = binaries_[target].tree.child(parent, call_to(context, site, target));
  }

  const Follower& follower_;
  std::span<const Follower::Context> contexts_;
  const counts::TargetOf& target_of_;
  bool has_times_;
  std::vector<Place> places_;  // by context
  std::vector<Binary> binaries_;
};

void Projection::add_code(std::vector<PieceCounts> counted, const calls::PieceCode& pieces,
                          TaskPool& pool) {
  using Entry = PieceCounts::Entry;
  constexpr int kDigitBits = 9;
  constexpr size_t kEntriesInTask = 1 << 13;

  // Contexts that have become one are known by the first of them.
  std::vector<Node> firsts(contexts_.size());
  for (const Binary& one : binaries_) {
    std::vector<Node> by_node(one.tree.size());
    for (const Node context : one.own) {
      Node& first = by_node[places_[context].node];
      firsts[context] = first = first != Follower::kRoot ? first : context;
    }
  }
  std::pmr::vector<Entry> entries(huge_pages());
  for (; !counted.empty(); counted.pop_back()) {
    for (const Entry& entry : counted.back().slots()) {
      if (entry.count == 0 || entry.context() == Follower::kUnselected) continue;
      entries.push_back({uint64_t{firsts[entry.context()]} << 32 | entry.code(), entry.count});
    }
  }
  std::pmr::vector<Entry> spare(entries.size(), huge_pages());
  const std::span<const Entry> sorted = radix_sorted<kDigitBits>(
      std::span(entries), std::span(spare), [](const Entry& entry) { return entry.key; });

  std::vector<size_t> cuts = {0};
  while (cuts.back() != sorted.size()) {
    size_t end = std::min(cuts.back() + kEntriesInTask, sorted.size());
    while (end != sorted.size() && sorted[end].context() == sorted[end - 1].context()) ++end;
    cuts.push_back(end);
  }
  // By target: its code that ran while the stack had another file's function on top.
  std::map<uint32_t, std::vector<Stretch>> strays;
  std::mutex mutex;
  pool.for_each(cuts.size() - 1, [&](size_t task, unsigned) {
    KnownTargets targets(target_of_);
    std::vector<Stretch> code;
    for (size_t at = cuts[task]; at != cuts[task + 1];) {
      const Entry& entry = sorted[at];
      uint64_t count = 0;
      for (; at != sorted.size() && sorted[at].key == entry.key; ++at) count += sorted[at].count;
      const Place place = places_[entry.context()];
      for (const auto& [image, start, end] : pieces.spans_of(entry.code())) {
        const uint32_t target = targets.of(image);
        if (target == kNoTarget) continue;
        if (target == place.target) {
          code.push_back({start, end, count});
        } else {
          const std::lock_guard lock(mutex);
          strays[target].push_back({start, end, count});
        }
      }
      if (code.empty() || (at != sorted.size() && sorted[at].context() == entry.context()))
        continue;
      binaries_[place.target].tallies[place.node].code = flattened(code);
      code.clear();
    }
  });
  for (const auto& [target, code] : strays) {
    binary(target).tallies[ContextTree::kRoot].code = flattened(code);
  }
}

// One pass.
class ContextCounter final : public Follower, public calls::PieceCounter {
 public:
  ContextCounter(Session& session, size_t budget)
      : Follower(session, budget), counted_(session.options().jobs) {}

  calls::PieceCounter* as_piece_counter() override { return this; }

  void follow(calls::Tracker& tracker, calls::Transfers& transfers,
              std::span<uint32_t> accounts) override {
    tracker.add(transfers, [this, &accounts](const calls::Thread& thread, size_t transfer) {
      accounts[transfer] = context_of(thread);
    });
  }

  void count(std::span<const calls::Piece> pieces, std::span<const uint32_t> accounts,
             unsigned worker) override {
    counted_[worker].add(pieces, accounts);
  }

  void take_code(calls::PieceCode code) override { code_ = std::move(code); }

  void add_code_to(Projection& projection, TaskPool& pool) {
    projection.add_code(std::move(counted_), code_, pool);
  }

 private:
  std::vector<PieceCounts> counted_;  // by worker
  calls::PieceCode code_;
};

}  // namespace

std::vector<ContextCounts> count_contexts(Session& session, const counts::TargetOf& target_of,
                                          size_t budget, engine::Statistics& statistics) {
  calls::Walk walk(session, {});
  std::optional<ContextCounter> counter;
  statistics = walk.run([&]() -> calls::Observer& { return counter.emplace(session, budget); });

  Projection projection(*counter, target_of, walk.clock() != calls::Clock::kNone);
  projection.plant_trees(budget);
  projection.add_calls();
  TaskPool pool(session.options().jobs);
  counter->add_code_to(projection, pool);
  return projection.finish();
}

}  // namespace branchline::query::contexts
