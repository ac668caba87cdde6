#include "decode/pt/sprint.h"

#include <algorithm>
#include <utility>

namespace branchline::decode::pt {
namespace {

// A sprint that is shorter than this costs more than it saves.
constexpr size_t kWorthwhile = 64;
constexpr unsigned kLongestRest = 4096;

// Keeps the compiler from reordering or putting off the work behind a value.
Spot settled(Spot value) {
  asm("" : "+r"(value));
  return value;
}

// Both values are made first, or the compiler would branch, and the choice cannot be predicted.
Spot choose(bool first, Spot one, Spot other) {
  one = settled(one);
  other = settled(other);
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
  for (size_t i = kBottom + 1; i <= depth_; ++i) hand_over(stack_[i], returns);
  depth_ = kBottom;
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
  uint32_t* const hits = kCounts ? counts_->edge_hits() : nullptr;
  const Edge* const edges = graph_.edges();
  Spot* top = &stack_[depth_];
  uint32_t* pop = &pops_[pop_count_];
  // Each load of an edge waits for the one before, so whatever can be added sooner is.
  const uint8_t* const tokens = tokens_.all().data();
  unsigned token = tokens[index];
  Spot way = here_ + (token & token::kZerosMask);
  for (; index != count; ++index) {
    const Edge edge = edges[static_cast<EdgeId>(way)];
    if (edge.token() != token) [[unlikely]]
      break;
    const Spot start = choose((token & token::kTip) != 0, log_[index], way);
    token = tokens[index + 1];
    const Spot zeros = token & token::kZerosMask;
    const Spot next = choose(edge.pops(), *top + zeros, settled(start + zeros) + edge.next());
    log_[index] = way;
    top[1] = way + edge.pushed();
    top += edge.depth_change();
    if constexpr (kCounts) {
      ++hits[static_cast<EdgeId>(way)];
      *pop = index;
      pop += edge.pops() ? 1 : 0;
    }
    way = next;
  }
  // The bottom of the stack is no node, so the loop ends right after a return to there.
  if (top == &stack_[kBottom - 1]) {
    way = log_[--index];
    ++top;
    if constexpr (kCounts) {
      --hits[static_cast<EdgeId>(way)];
      --pop;
    }
  }
  here_ = way & ~Spot{token::kZerosMask};
  depth_ = top - stack_.data();
  pop_count_ = pop - pops_.data();
  return index;
}

// Removes whatever stopped the loop, if it can.
bool Sprint::prepare(size_t& index, Returns returns) {
  const auto node = static_cast<NodeId>(here_);
  const EdgeId id = graph_.edge_for(node, tokens_.all()[index], view_);
  if (id == 0) return false;
  if (id - node >= Graph::kEdgesInNode) {
    take_uncompressed_return(id, index++, returns);
  } else if (graph_.edges()[id].pops() && depth_ == kBottom) {
    if (returns.count == 0) return false;
    const code::Place place = returns.places[returns.count - 1];
    if (!is_in_reach(place.address())) return false;
    const Spot spot = graph_.enter(place, Graph::Arrival::kReturn, view_);
    if (spot == 0) return false;
    --returns.count;
    stack_[++depth_] = spot;
  }
  return true;
}

// It pops one address, though a node may stand for several.
void Sprint::take_uncompressed_return(EdgeId id, size_t index, Returns returns) {
  const Edge edge = graph_.edges()[id];
  const Spot way = (here_ & Graph::kBiasMask) | id;
  here_ = std::exchange(log_[index], way) + edge.next();
  if (counts_) ++counts_->edge_hits()[id];
  if (edge.depth_change() > 0) stack_[++depth_] = way + edge.pushed();
  if (depth_ == kBottom) {
    returns.count -= returns.count != 0 ? 1 : 0;
  } else if (const NodeId caller = graph_.node_of(stack_[depth_]).caller; caller != 0) {
    stack_[depth_] = (stack_[depth_] & Graph::kBiasMask) | caller;
  } else {
    --depth_;
  }
}

}  // namespace branchline::decode::pt
