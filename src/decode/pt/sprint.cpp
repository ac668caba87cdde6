#include "decode/pt/sprint.h"

#include <algorithm>
#include <utility>

namespace branchline::decode::pt {
namespace {

// A sprint that is shorter than this costs more than it saves.
constexpr size_t kWorthwhile = 64;
constexpr unsigned kLongestRest = 4096;

// Both values are made first, or the compiler would branch, and the choice cannot be predicted.
Spot choose(bool first, Spot one, Spot other) {
  asm("" : "+r"(one), "+r"(other));
  return __builtin_expect_with_probability(first, true, 0.5) ? one : other;
}

}  // namespace

Sprint::Sprint(const Config& config, code::BlockCache& blocks, bool counts_legs)
    : config_(config), graph_(blocks, config.return_compression, counts_legs) {
  if (counts_legs) counts_.emplace(graph_);
}

bool Sprint::start(code::Place place, bool after_return, const code::BlockCache::View& view) {
  view_ = view;
  in_kernel_ = place.address() >= view.kernel_start;
  length_ = 0;
  here_ =
      graph_.enter(place, after_return ? Graph::Arrival::kReturn : Graph::Arrival::kPlain, view);
  if (graph_.is_full()) rest_ = kLongestRest;
  return here_ != 0;
}

bool Sprint::run(const Tokens::Bounds& bounds, Reading& reading, Returns returns) {
  // What is read beyond the stop is wasted, so a sprint has to earn long runs.
  const size_t wanted = std::min(2 * (length_ + kWorthwhile), Tokens::kMost);
  tokens_.read(config_, bounds, reading, wanted);
  const size_t read = tokens_.all().size();
  const size_t taken = follow(find_targets(), returns);
  const bool whole = taken == read && tokens_.ends_cleanly();
  if (!whole) tokens_.cut(config_, bounds, reading, taken);
  reading = tokens_.end();
  log_[taken] = here_;
  length_ += taken;
  if (counts_) count_jumps();
  return whole && read >= wanted;
}

void Sprint::count_jumps() {
  for (const Tokens::Tip& tip : tokens_.tips()) counts_->add_jump(&log_[tip.token]);
  for (const uint32_t token : std::span(pops_).first(std::exchange(pop_count_, 0))) {
    counts_->add_jump(&log_[token]);
  }
}

void Sprint::stop(Returns returns) {
  for (size_t i = 1; i <= depth_; ++i) hand_over(stack_[i], returns);
  depth_ = 0;
  const NodeId caller = graph_.node_of(here_).caller;
  if (caller != 0) hand_over((here_ & Graph::kBiasMask) | caller, returns);
  last_rest_ = length_ < kWorthwhile ? std::min(2 * last_rest_ + 1, kLongestRest) : last_rest_ / 4;
  rest_ = last_rest_;
}

void Sprint::hand_over(Spot spot, Returns returns) const {
  const NodeId caller = graph_.node_of(spot).caller;
  if (caller != 0) hand_over((spot & Graph::kBiasMask) | caller, returns);
  if (returns.count == returns.places.size()) returns.places.emplace_back();
  returns.places[returns.count++] = graph_.place_of(spot);
}

// Returns how many tokens come before the first TIP that leads nowhere.
size_t Sprint::find_targets() {
  const uint64_t view_key = 2 * view_.key() + (in_kernel_ ? 1 : 0);
  for (const auto [token, address] : tokens_.tips()) {
    Target& target = targets_[address * 0x9e3779b97f4a7c15 >> (64 - kTargetBits)];
    if (target.address != address || target.view_key != view_key) [[unlikely]] {
      if (!is_in_reach(address)) return token;
      const Spot spot = graph_.enter(code::Place::at(address), Graph::Arrival::kTip, view_);
      if (spot == 0) return token;
      target = {address, view_key, spot};
    }
    log_[token] = target.spot;
  }
  return tokens_.all().size();
}

size_t Sprint::follow(size_t count, Returns returns) {
  stack_.resize(std::max(stack_.size(), depth_ + count + 3));
  size_t index = 0;
  do {
    index = counts_ ? follow_known<true>(index, count) : follow_known<false>(index, count);
  } while (index != count && prepare(index, returns));
  return index;
}

// Stops at an edge that is not there yet, and at a return to a call from before the sprint.
template <bool kCounts>
size_t Sprint::follow_known(size_t index, size_t count) {
  const Edge* const edges = graph_.edges();
  const uint8_t* const tokens = tokens_.all().data();
  Spot* const stack = stack_.data();
  uint32_t* const hits = kCounts ? counts_->edge_hits() : nullptr;
  size_t pops = pop_count_;
  auto depth = static_cast<ptrdiff_t>(depth_);
  Spot here = here_;
  for (; index != count; ++index) {
    const uint8_t token = tokens[index];
    const Spot way = here + (token & token::kZerosMask);
    const auto id = static_cast<EdgeId>(way);
    const Edge& edge = edges[id];
    const ptrdiff_t change = edge.depth_change();
    if (edge.token() != token || depth + change < 0) [[unlikely]]
      break;
    const Spot bias = way - id;
    const Spot base = choose((token & token::kTip) != 0, log_[index], bias);
    here = choose(change < 0, stack[depth], base + edge.next());
    stack[depth + 1] = bias | edge.pushed();
    log_[index] = way;
    depth += change;
    if constexpr (kCounts) {
      ++hits[id];
      pops_[pops] = index;
      pops += change < 0 ? 1 : 0;
    }
  }
  here_ = here;
  depth_ = depth;
  pop_count_ = pops;
  return index;
}

// Removes whatever stopped the loop, if it can.
bool Sprint::prepare(size_t& index, Returns returns) {
  const auto node = static_cast<NodeId>(here_);
  const EdgeId id = graph_.edge_for(node, tokens_.all()[index], view_);
  if (id == 0) return false;
  if (id - node >= Graph::kEdgesInNode) {
    take_uncompressed_return(id, index++, returns);
  } else if (graph_.edges()[id].pops() && depth_ == 0) {
    if (returns.count == 0) return false;
    const code::Place place = returns.places[returns.count - 1];
    if (!is_in_reach(place.address())) return false;
    stack_[1] = graph_.enter(place, Graph::Arrival::kReturn, view_);
    if (stack_[1] == 0) return false;
    --returns.count;
    depth_ = 1;
  }
  return true;
}

// It pops one address, though a node may stand for several.
void Sprint::take_uncompressed_return(EdgeId id, size_t index, Returns returns) {
  const Edge edge = graph_.edges()[id];
  const Spot bias = here_ & Graph::kBiasMask;
  here_ = std::exchange(log_[index], bias | id) + edge.next();
  if (counts_) ++counts_->edge_hits()[id];
  if (edge.pushed() != 0) stack_[++depth_] = bias | edge.pushed();
  if (depth_ == 0) {
    returns.count -= returns.count != 0 ? 1 : 0;
  } else if (const NodeId caller = graph_.node_of(stack_[depth_]).caller; caller != 0) {
    stack_[depth_] = (stack_[depth_] & Graph::kBiasMask) | caller;
  } else {
    --depth_;
  }
}

}  // namespace branchline::decode::pt
