#include "decode/pt/sprint.h"

#include <algorithm>
#include <utility>

namespace branchline::decode::pt {
namespace {

// A sprint that is shorter than this costs more than it saves.
constexpr size_t kWorthwhile = 64;
constexpr unsigned kLongestRest = 4096;

}  // namespace

Sprint::Sprint(const Config& config, code::BlockCache& blocks, bool counts_legs)
    : config_(config), graph_(blocks, config.return_compression, counts_legs) {
  if (counts_legs) counts_.emplace(graph_);
}

bool Sprint::start(code::Place place, bool after_return, const code::BlockCache::View& view) {
  view_ = view;
  in_kernel_ = place.address() >= view.kernel_start;
  view_key_ = 2 * view.key() + (in_kernel_ ? 1 : 0);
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
  follow(returns);
  const size_t taken = next_token_;
  const bool whole = taken == read && tokens_.ends_cleanly();
  if (!whole) tokens_.cut(config_, bounds, reading, taken);
  reading = tokens_.end();
  log_[taken] = here_;
  length_ += taken;
  if (counts_) counts_->settle();
  return whole && read >= wanted;
}

void Sprint::stop(Returns returns) {
  for (const Spot spot : std::span(stack_).first(std::exchange(depth_, 0)))
    hand_over(spot, returns);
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

Spot Sprint::find_target(uint64_t address) {
  Target& target = slot_of(address);
  if (holds(target, address)) return target.spot;
  if (!is_in_reach(address)) return 0;
  const Spot spot = graph_.enter(code::Place::at(address), Graph::Arrival::kTip, view_);
  if (spot != 0) target = {address, view_key_, spot};
  return spot;
}

void Sprint::follow(Returns returns) {
  const size_t count = tokens_.all().size();
  stack_.resize(std::max(stack_.size(), depth_ + count + 1));
  next_token_ = next_tip_ = 0;
  do {
    counts_ ? follow_known<true>() : follow_known<false>();
  } while (next_token_ != count && prepare(returns));
}

// Stops at an edge or a target that is not there yet, and at a return to a call from before the
// sprint. Calls, returns and TIPs come in patterns that the branch predictor learns, and then an
// edge waits for nothing but the load of the one before.
template <bool kCounts>
void Sprint::follow_known() {
  uint32_t* const hits = kCounts ? counts_->edge_hits() : nullptr;
  const Edge* const edges = graph_.edges();
  const uint64_t* tip = tokens_.tips().data() + next_tip_;
  Spot* top = stack_.data() + depth_;
  Spot bias = here_ & Graph::kBiasMask;
  size_t node = static_cast<NodeId>(here_);
  size_t index = next_token_;
  for (;; ++index) {
    const unsigned token = tokens_.at(index);
    const size_t id = node + (token & token::kZerosMask);
    const Edge edge = edges[id];
    const unsigned ending = edge.ending_for(token);
    log_[index] = bias | id;
    if (ending == token::kOnward) [[likely]] {
      if (edge.pushed() != 0) *top++ = bias | edge.pushed();
      node = edge.next();
    } else {
      Spot next = 0;
      if (ending == token::kPop && top != stack_.data()) {
        next = *--top;
        if constexpr (kCounts) counts_->add_jump(edge.source(), next);
      } else if (ending == token::kTip) {
        const Target& target = slot_of(*tip);
        if (!holds(target, *tip)) [[unlikely]]
          break;
        ++tip;
        next = target.spot + edge.skip();
        if (edge.pushed() != 0) *top++ = bias | edge.pushed();
        if constexpr (kCounts) counts_->add_jump(id, next);
      } else {
        break;
      }
      node = static_cast<NodeId>(next);
      bias = next - node;
    }
    if constexpr (kCounts) ++hits[id];
  }
  here_ = bias | node;
  next_token_ = index;
  next_tip_ = tip - tokens_.tips().data();
  depth_ = top - stack_.data();
}

// Removes whatever stopped the loop, if it can.
bool Sprint::prepare(Returns returns) {
  const uint8_t token = tokens_.at(next_token_);
  const auto node = static_cast<NodeId>(here_);
  const EdgeId id = graph_.edge_for(node, token, view_);
  if (id == 0) return false;
  if ((token & token::kTip) == 0) {
    return !graph_.edges()[id].pops() || depth_ != 0 || borrow_return(returns);
  }
  const Spot target = find_target(tokens_.tips()[next_tip_]);
  if (target == 0) return false;
  if (id - node >= Graph::kEdgesInNode) take_uncompressed_return(id, target, returns);
  return true;
}

// Moves the walker's latest return address to the stack.
bool Sprint::borrow_return(Returns returns) {
  if (returns.count == 0) return false;
  const code::Place place = returns.places[returns.count - 1];
  if (!is_in_reach(place.address())) return false;
  const Spot spot = graph_.enter(place, Graph::Arrival::kReturn, view_);
  if (spot == 0) return false;
  --returns.count;
  stack_[depth_++] = spot;
  return true;
}

// It pops one address, though a node may stand for several.
void Sprint::take_uncompressed_return(EdgeId id, Spot target, Returns returns) {
  const Edge edge = graph_.edges()[id];
  const Spot bias = here_ & Graph::kBiasMask;
  log_[next_token_++] = bias | id;
  ++next_tip_;
  here_ = target + edge.skip();
  if (counts_) {
    ++counts_->edge_hits()[id];
    counts_->add_jump(id, here_);
  }
  if (edge.pushed() != 0) stack_[depth_++] = bias | edge.pushed();
  if (depth_ == 0) {
    returns.count -= returns.count != 0 ? 1 : 0;
  } else if (const NodeId caller = graph_.node_of(stack_[depth_ - 1]).caller; caller != 0) {
    stack_[depth_ - 1] = (stack_[depth_ - 1] & Graph::kBiasMask) | caller;
  } else {
    --depth_;
  }
}

}  // namespace branchline::decode::pt
