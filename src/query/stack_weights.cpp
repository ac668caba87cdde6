#include "query/stack_weights.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "query/provenance.h"
#include "query/session.h"

namespace branchline::query {

using namespace calls;

std::string StackWeights::Lifetime::name() const { return fmt::format("{} {}/{}", comm, pid, tid); }

StackWeights::StackWeights(const Session& session, Functions& functions, Weight weight,
                           bool by_thread)
    : session_(session),
      functions_(functions),
      weight_(weight),
      by_thread_(by_thread),
      after_gap_(functions.named("[gap]", Function::Role::kGap)) {}

inline StackWeights::Node StackWeights::child(Node parent, const Function& function) {
  const Node node = tree_.child(parent, function);
  if (node >= weights_.size()) weights_.resize(tree_.size());
  return node;
}

StackWeights::Node StackWeights::root_of(const Thread& thread) {
  Node node = CallTree::kRoot;
  if (by_thread_) {
    node = child(node, functions_.named(fmt::format("[thread {}]", thread.index), Role::kPlain));
    thread_roots_[node] = thread.index;
  }
  return thread.stack.follows_gap ? child(node, after_gap_) : node;
}

void StackWeights::note_life(uint32_t index, const history::Thread& who, uint64_t time) {
  if (index >= lifetimes_.size()) lifetimes_.resize(index + 1);
  Lifetime& life = lifetimes_[index];
  life = {who.pid, who.tid, time >= life.end ? who.comm : life.comm, std::min(life.start, time),
          std::max(life.end, time)};
}

inline StackWeights::Position& StackWeights::charge(const Thread& thread) {
  if (thread.index >= positions_.size()) [[unlikely]]
    positions_.resize(thread.index + 1);
  Position& position = positions_[thread.index];
  const uint64_t reading = weight_ != Weight::kInstructions ? thread.now : thread.instructions;
  const uint64_t spent = reading - std::exchange(position.reading, reading);
  if (position.node != CallTree::kRoot && !position.paused) weights_[position.node] += spent;
  return position;
}

void StackWeights::enter(const Thread& thread, const Function& function, Edge /*edge*/) {
  Position& position = charge(thread);
  position.paused = !function.is_on_cpu();
  if (position.paused) return;
  if (thread.depth == 0) [[unlikely]] {
    position.node = root_of(thread);
    note_life(thread.index, thread.who, thread.now);
  }
  position.node = child(position.node, function);
}

void StackWeights::leave(const Thread& thread, Edge /*edge*/) {
  Position& position = charge(thread);
  if (std::exchange(position.paused, false)) return;
  if (thread.depth == 0) [[unlikely]]
    note_life(thread.index, thread.who, thread.now);
  position.node = thread.depth == 0 ? CallTree::kRoot : tree_.parent(position.node);
}

// Of the frames as the tracker would show them.
StackWeights::Node StackWeights::node_of_stack(const Thread& thread) {
  const Stack& stack = thread.stack;
  const auto unknown = [this](Node parent) {
    return child(parent, functions_.named("[unknown]", Role::kPlain));
  };
  Node node = stack.callers_unknown ? unknown(root_of(thread)) : root_of(thread);
  std::vector<const Function*> copies;
  for (size_t index = 0; index < stack.frames.size(); ++index) {
    if (stack.veil.starts_at(index)) {
      node = unknown(node);
      index = stack.veil.to;
    }
    const Frame& frame = stack.frames[index];
    node = child(node, *frame.function);
    for (const Inlined* copy = frame.inlined; copy != nullptr; copy = copy->outer) {
      copies.push_back(copy->function);
    }
    for (; !copies.empty(); copies.pop_back()) node = child(node, *copies.back());
  }
  return node;
}

// A wait's frame will not do, since a thread may sleep through the start of a window, or all of it.
void StackWeights::waited(const Thread& thread, const Wait& wait, uint64_t end) {
  if (weight_ != Weight::kWall) return;
  const Filter& filter = session_.options().filter;
  const history::Thread who =
      session_.source().history().thread(thread.who.pid, thread.who.tid, wait.moment);
  if (!filter.keeps_thread(who) || !filter.keeps_cpu(wait.cpu)) return;
  if (end == Wait::kUnended) {
    if (!end_of_recording_) end_of_recording_ = time_span(*session_.recording()).end;
    end = *end_of_recording_;
  }
  static const std::vector<TimeRange> always(1);
  uint64_t counted = wait.start;
  for (const TimeRange& range : filter.times.empty() ? always : filter.times) {
    const uint64_t from = std::max(counted, range.start);
    const uint64_t to = std::min(end, range.end);
    if (from >= to) continue;
    const Node node = child(node_of_stack(thread), *wait.function);
    weights_[node] += to - from;
    note_life(thread.index, who, from);
    note_life(thread.index, who, counted = to);
  }
}

void StackWeights::name_threads() {
  const CallTree old = std::exchange(tree_, {});
  const std::vector<uint64_t> weights = std::exchange(weights_, {0});
  std::vector<Node> nodes(old.size());
  for (Node node = 1; node < old.size(); ++node) {
    const auto root = thread_roots_.find(node);
    const Function& function = root != thread_roots_.end()
                                   ? functions_.named(lifetimes_[root->second].name(), Role::kPlain)
                                   : old.function(node);
    nodes[node] = child(nodes[old.parent(node)], function);
    weights_[nodes[node]] += weights[node];
  }
  thread_roots_.clear();
}

// Reversed stacks share few nodes, so deep ones are cut.
void StackWeights::reverse() {
  constexpr size_t kMostFrames = 128;
  const Function& more = functions_.named("[more callers]", Role::kPlain);
  const CallTree old = std::exchange(tree_, {});
  const std::vector<uint64_t> weights = std::exchange(weights_, {0});
  std::vector<Node> threads(old.size());  // by node: its thread's, or the root
  for (Node own = 1; own < old.size(); ++own) {
    const Node parent = old.parent(own);
    const Node thread = threads[own] =
        by_thread_ && parent == CallTree::kRoot ? own : threads[parent];
    if (weights[own] == 0) continue;
    Node node = by_thread_ ? child(CallTree::kRoot, old.function(thread)) : CallTree::kRoot;
    Node frame = own;
    for (size_t left = kMostFrames; frame != thread && left != 0; --left) {
      node = child(node, old.function(frame));
      frame = old.parent(frame);
    }
    if (frame != thread) node = child(node, more);
    weights_[node] += weights[own];
  }
  is_reversed_ = true;
}

std::vector<StackWeights::Lifetime> StackWeights::threads() const {
  std::vector<Lifetime> threads = lifetimes_;
  std::erase_if(threads, [](const Lifetime& life) { return life.start > life.end; });
  std::ranges::stable_sort(threads, {}, &Lifetime::tid);
  return threads;
}

bool StackWeights::take_sums(const Thread& thread, const CallSums& sums) {
  const bool by_time = weight_ != Weight::kInstructions;
  Position& position = charge(thread);
  position.reading += by_time ? sums.time : sums.instructions;
  joined_.clear();
  for (const CallSums::Node& own : sums.nodes) {
    const Node node = joined_.empty() ? position.node : child(joined_[own.parent], *own.function);
    joined_.push_back(node);
    weights_[node] += by_time ? own.time : own.instructions;
  }
  return true;
}

std::vector<uint64_t> StackWeights::totals() const {
  std::vector<uint64_t> totals = weights_;
  for (Node node = tree_.size() - 1; node != CallTree::kRoot; --node) {
    totals[tree_.parent(node)] += totals[node];
  }
  return totals;
}

void StackWeights::visit(const std::vector<uint64_t>& totals, uint64_t least,
                         const std::function<void(Node, uint32_t depth)>& visit) const {
  std::vector<Node> first_child(tree_.size());
  std::vector<Node> next_sibling(tree_.size());
  for (Node node = 1; node < tree_.size(); ++node) {
    if (totals[node] >= least)
      next_sibling[node] = std::exchange(first_child[tree_.parent(node)], node);
  }
  std::vector<std::pair<Node, uint32_t>> waiting = {{CallTree::kRoot, 0}};
  while (!waiting.empty()) {
    const auto [node, depth] = waiting.back();
    waiting.pop_back();
    if (node != CallTree::kRoot) visit(node, depth);
    const size_t before = waiting.size();
    for (Node child = first_child[node]; child != CallTree::kRoot; child = next_sibling[child]) {
      waiting.emplace_back(child, depth + 1);
    }
    std::sort(waiting.begin() + before, waiting.end(), [this](const auto& a, const auto& b) {
      return tree_.function(a.first).name > tree_.function(b.first).name;
    });
  }
}

}  // namespace branchline::query
