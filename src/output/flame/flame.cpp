#include "output/flame/flame.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "output/flame/page.h"
#include "output/json.h"

namespace branchline::output::flame {

using namespace query::calls;

Flame::Flame(Functions& functions, Weight weight)
    : weight_(weight), after_gap_(functions.named("[gap]", Function::Role::kGap)) {}

inline Flame::Position& Flame::charge(const Thread& thread) {
  if (thread.index >= positions_.size()) [[unlikely]]
    positions_.resize(thread.index + 1);
  Position& position = positions_[thread.index];
  const uint64_t reading = weight_ == Weight::kTime ? thread.now : thread.instructions;
  const uint64_t spent = reading - std::exchange(position.reading, reading);
  if (position.node != CallTree::kRoot && !position.paused) weights_[position.node] += spent;
  return position;
}

void Flame::enter(const Thread& thread, const Function& function, Edge /*edge*/) {
  Position& position = charge(thread);
  position.paused = !function.is_code();
  if (position.paused) return;
  if (thread.depth == 0 && thread.stack.follows_gap) {
    position.node = tree_.child(CallTree::kRoot, after_gap_);
  }
  position.node = tree_.child(position.node, function);
  if (position.node >= weights_.size()) weights_.resize(tree_.size());
}

void Flame::leave(const Thread& thread, Edge /*edge*/) {
  Position& position = charge(thread);
  if (std::exchange(position.paused, false)) return;
  position.node = thread.depth == 0 ? CallTree::kRoot : tree_.parent(position.node);
}

bool Flame::take_sums(const Thread& thread, const CallSums& sums) {
  const bool by_time = weight_ == Weight::kTime;
  Position& position = charge(thread);
  position.reading += by_time ? sums.time : sums.instructions;
  joined_.clear();
  for (const CallSums::Node& own : sums.nodes) {
    const Node node =
        joined_.empty() ? position.node : tree_.child(joined_[own.parent], *own.function);
    joined_.push_back(node);
    if (node >= weights_.size()) weights_.resize(tree_.size());
    weights_[node] += by_time ? own.time : own.instructions;
  }
  return true;
}

std::vector<uint64_t> Flame::totals() const {
  std::vector<uint64_t> totals = weights_;
  for (Node node = tree_.size() - 1; node != CallTree::kRoot; --node) {
    totals[tree_.parent(node)] += totals[node];
  }
  return totals;
}

template <typename Visit>
void Flame::visit(const std::vector<uint64_t>& totals, uint64_t least, Visit visit) const {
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

void Flame::write_folded(const Write& write) const {
  std::string text;
  std::string stack;
  std::vector<size_t> ends = {0};  // of `stack`, by depth
  visit(totals(), 1, [&](Node node, uint32_t depth) {
    ends.resize(depth);
    stack.resize(ends.back());
    if (depth > 1) stack += ';';
    const std::string& name = tree_.function(node).name;
    stack += name;
    std::replace(stack.end() - name.size(), stack.end(), ';', ':');
    ends.push_back(stack.size());
    if (weights_[node] == 0) return;
    text.append(stack).append(" ").append(std::to_string(weights_[node])) += '\n';
    write_if_large(text, write);
  });
  write(text);
}

void Flame::write_html(std::string_view title, Clock clock, const Write& write) const {
  // A browser copes with this many. The narrowest are left out, and their parents keep the weight.
  constexpr size_t kMostBoxes = 200'000;
  const std::vector<uint64_t> totals = this->totals();
  uint64_t least = 1;
  if (std::vector<uint64_t> ranked = totals; ranked.size() > kMostBoxes) {
    std::nth_element(ranked.begin(), ranked.begin() + kMostBoxes, ranked.end(), std::greater());
    least = std::clamp<uint64_t>(totals[0] / kMostBoxes, 1, ranked[kMostBoxes] + 1);
  }

  std::unordered_map<const Function*, size_t> numbers;
  std::vector<std::string_view> names = {"all"};
  std::vector<uint64_t> boxes = {0, 0, totals[0]};
  visit(totals, least, [&](Node node, uint32_t depth) {
    const auto [number, is_new] = numbers.try_emplace(&tree_.function(node), numbers.size() + 1);
    if (is_new) names.emplace_back(tree_.function(node).name);
    boxes.insert(boxes.end(), {depth, number->second, totals[node]});
  });
  const bool timed = weight_ == Weight::kTime;
  const std::string_view measure = !timed                       ? "instructions"
                                   : clock == Clock::kSimulated ? "simulated time on CPU"
                                                                : "time on CPU";
  CompactJson json;
  json.member("title", title);
  json.member("measure", measure);
  json.member("timed", timed);
  json.member("names", names);
  json.member("boxes", boxes);
  write(kPageStart);
  write(json.finish());
  write(kPageEnd);
}

}  // namespace branchline::output::flame
