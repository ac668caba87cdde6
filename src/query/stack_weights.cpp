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
    : StackTree(weight),
      session_(session),
      functions_(functions),
      by_thread_(by_thread),
      after_gap_(functions.named("[gap]", Function::Role::kGap)) {}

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

void StackWeights::reverse() {
  StackTree::reverse(functions_.named(kMoreCallers, Role::kPlain), by_thread_);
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

}  // namespace branchline::query
