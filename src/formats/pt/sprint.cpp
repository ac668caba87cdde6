#include "formats/pt/sprint.h"

#include <algorithm>
#include <utility>

namespace branchline::formats::pt {
namespace {

// A sprint that is shorter than this costs more than it saves.
constexpr size_t kWorthwhile = 32;
constexpr unsigned kLongestRest = 4096;

// Keeps the compiler from adding in another order, which would put two more instructions between
// one edge's load and the next.
const Published<Edge>* opaque(const Published<Edge>* edges) {
  asm("" : "+r"(edges));
  return edges;
}

}  // namespace

Sprint::Sprint(const Config& config, trace::BlockCache& blocks, Counting counting,
               bool times_each_step)
    : config_(config),
      counting_(counting),
      graph_(blocks.shared().graph<Graph>()),
      builder_(graph_, config, blocks, counting),
      tokens_(config),
      keeps_summing_(config.cyc && !times_each_step) {
  if (counting == Counting::kBranchRanges) path_counts_.emplace(graph_);
  if (counting == Counting::kBlocks) block_counts_.emplace(graph_);
}

bool Sprint::start(trace::LoadedBlock place, bool after_return,
                   const trace::BlockCache::View& view) {
  view_ = view;
  set_side(place.address() >= view.kernel_start);
  length_ = 0;
  here_ =
      builder_.enter(place, after_return ? Graph::Arrival::kReturn : Graph::Arrival::kPlain, view);
  if (builder_.is_full()) rest_ = kLongestRest;
  return here_ != 0;
}

void Sprint::set_side(bool in_kernel) {
  in_kernel_ = in_kernel;
  view_key_ = 2 * view_.key() + (in_kernel ? 1 : 0);
}

bool Sprint::run(Bounds bounds, Reading& reading, Returns returns) {
  // A branch range that leaves a filter's range ends at an address that the graph does not know.
  if (counting_ == Counting::kBranchRanges && !config_.filters.empty()) bounds.takes_pauses = false;
  tokens_.sum_cycles(keeps_summing_);
  const bool more = tokens_.read(bounds, reading, wanted_);
  kernel_exits_.clear();
  const size_t read = tokens_.all().size();
  size_t place = 0;
  if (tokens_.keeps_tips_apart()) {
    follow<BitFeed>(returns);
    place = next_.bit + next_.tip;
    if (place != read) tokens_.cut_apart(next_.bit, next_.tip);
    tokens_.renumber(std::span(starts_).first(next_.index + 1));
  } else {
    follow<TokenFeed>(returns);
    place = next_.index;
    if (place != read) tokens_.cut(place);
  }
  // What is read beyond the stop is wasted, so long runs have to be earned.
  wanted_ = std::clamp((wanted_ + place) / (read - place > kWorthwhile ? 4 : 1), kShortestRun,
                       Tokens::kMost);
  const size_t taken = next_.index;
  reading = tokens_.end();
  log_[taken] = here_;
  length_ += taken;
  run_ = {{log_.data(), taken + 1}, tokens_.ticks(), tokens_.pauses(), kernel_exits_};
  if (path_counts_) path_counts_->settle();
  return place == read && more;
}

void Sprint::stop(Returns returns) {
  hand_over_stack(returns);
  const NodeId caller = graph_.node_of(here_).caller;
  if (caller != 0) hand_over((here_ & Graph::kBiasMask) | caller, returns);
  last_rest_ = length_ < kWorthwhile ? std::min(2 * last_rest_ + 1, kLongestRest) : last_rest_ / 4;
  rest_ = last_rest_;
}

void Sprint::hand_over_stack(Returns returns) {
  for (const GraphRef ref : std::span(stack_).first(std::exchange(depth_, 0))) {
    hand_over(ref, returns);
  }
}

void Sprint::hand_over(GraphRef ref, Returns returns) const {
  const NodeId caller = graph_.node_of(ref).caller;
  if (caller != 0) hand_over((ref & Graph::kBiasMask) | caller, returns);
  if (returns.count == returns.places.size()) returns.places.emplace_back();
  returns.places[returns.count++] = graph_.place_of(ref);
}

GraphRef Sprint::find_target(uint64_t address) {
  Target& target = slot_of(address);
  if (holds(target, address)) return target.ref;
  if (!is_in_reach(address)) return 0;
  const GraphRef ref = builder_.enter(trace::LoadedBlock::at(address), Graph::Arrival::kTip, view_);
  if (ref != 0) target = {address, view_key_, ref};
  return ref;
}

template <typename Feed>
void Sprint::follow(Returns returns) {
  stack_.resize(std::max(stack_.size(), depth_ + tokens_.all().size() + 1));
  next_ = {};
  do {
    switch (counting_) {
      case Counting::kNone: follow_known<Feed, Counting::kNone>(returns); break;
      case Counting::kBranchRanges: follow_known<Feed, Counting::kBranchRanges>(returns); break;
      case Counting::kBlocks: follow_known<Feed, Counting::kBlocks>(returns); break;
    }
  } while (prepare<Feed>(returns));
}

// For a return that was not compressed, as are those to calls from before a system call. It pops
// one address, though a node may stand for several.
inline GraphRef* Sprint::drop_return(GraphRef* top, Returns returns) {
  if (top == stack_.data()) {
    returns.count -= returns.count != 0 ? 1 : 0;
    return top;
  }
  const NodeId caller = graph_.node_of(top[-1]).caller;
  top[-1] = (top[-1] & Graph::kBiasMask) | caller;
  return caller != 0 ? top : top - 1;
}

// Stops at an edge or a target that is not there yet, and at a return to a call from before the
// sprint. Calls, returns and TIPs come in patterns that the branch predictor learns, and then an
// edge waits for nothing but the load of the one before.
template <typename Feed, Counting kCounting>
void Sprint::follow_known(Returns returns) {
  constexpr bool kBranchRanges = kCounting == Counting::kBranchRanges;
  constexpr bool kBlocks = kCounting == Counting::kBlocks;
  uint32_t* const hits = kBranchRanges ? path_counts_->edge_hits()
                         : kBlocks     ? block_counts_->hits()
                                       : nullptr;
  GraphRef* first_hit = kBlocks ? block_counts_->taken.room(Tokens::kRoom).data() : nullptr;
  const Feed feed(tokens_, starts_.data());
  const Published<Edge>* const edges = graph_.edges();
  const uint64_t* const tips = tokens_.tips().data();
  GraphRef* top = stack_.data() + depth_;
  GraphRef bias = here_ & Graph::kBiasMask;
  size_t node = static_cast<NodeId>(here_);
  FeedPosition at = next_;
  for (;; ++at.index) {
    const unsigned token = feed.token(at);
    size_t id = node + (token & token::kZerosMask);
    const Edge edge = opaque(edges + (token & token::kZerosMask))[node];
    const unsigned ending = edge.ending_for(token);
    log_[at.index] = bias | id;
    if (ending == token::kOnward) [[likely]] {
      if (edge.pushed() != 0) *top++ = bias | edge.pushed();
      node = edge.next();
      feed.pass_bits(at);
    } else {
      GraphRef next = 0;
      if (ending == token::kPop && top != stack_.data()) {
        next = *--top;
        feed.pass_bits(at);
        if constexpr (kBranchRanges) path_counts_->add_jump(edge.source(), next);
      } else if (ending > token::kPop) {
        id = feed.edge_to_target(at, id, edge, ending);
        if (id == 0) break;
        const Target& target = slot_of(tips[at.tip]);
        if (!holds(target, tips[at.tip])) [[unlikely]]
          break;
        log_[at.index] = bias | id;
        feed.pass_target(at, id);
        next = target.ref;
        if (edge.pops()) top = drop_return(top, returns);
        if (edge.pushed() != 0) *top++ = bias | edge.pushed();
        if constexpr (kBranchRanges) {
          const bool pauses = (ending & token::kPause) != 0;
          next += edge.pops() || pauses ? Graph::kEdgesInNode : edge.skip();
          if (!pauses) path_counts_->add_jump(id, next);
        }
      } else {
        break;
      }
      node = static_cast<NodeId>(next);
      bias = next - node;
    }
    if constexpr (kBranchRanges) ++hits[id];
    if constexpr (kBlocks) {
      if (hits[id]++ == 0) [[unlikely]]
        *first_hit++ = log_[at.index];
    }
  }
  if constexpr (kBlocks) block_counts_->taken.commit(first_hit);
  here_ = bias | node;
  next_ = at;
  depth_ = top - stack_.data();
}

// Removes whatever stopped the loop, if it can.
template <typename Feed>
bool Sprint::prepare(Returns returns) {
  const Feed feed(tokens_, starts_.data());
  const uint8_t token = feed.token(next_);
  if ((token & (token::kBit | token::kTip | token::kPause | token::kLeave)) == 0) return false;
  EdgeId id = builder_.edge_for(here_, token, view_);
  if (id == 0) return false;
  const bool leaves = (token & token::kLeave) != 0;
  const Edge edge = graph_.edges()[id];
  const unsigned ending = edge.ending_for(token);
  if (ending == token::kOnward) return true;
  if (ending == token::kPop) return depth_ != 0 || borrow_return(returns);
  if (leaves && in_kernel_) return false;  // its time may be an estimate
  if (!leaves) id = feed.edge_to_target(next_, id, edge, ending);
  if (id == 0) return false;

  const uint64_t address = tokens_.tips()[next_.tip];
  const bool changes_side = (ending & token::kTip) != 0 && address != 0 && !is_in_reach(address);
  const size_t place =
      tokens_.keeps_tips_apart() ? starts_[next_.index] + id % Graph::kEdgesInNode : next_.index;
  const GraphRef target = changes_side ? change_side(address, place) : find_target(address);
  if (target == 0) return false;
  if (!leaves && !changes_side) return true;
  feed.pass_target(next_, id);
  take_slowly(id, target, returns);
  // So the loop never returns to the other side.
  if (changes_side) hand_over_stack(returns);
  return true;
}

// Moves the walker's latest return address to the stack.
bool Sprint::borrow_return(Returns returns) {
  if (returns.count == 0) return false;
  const trace::LoadedBlock place = returns.places[returns.count - 1];
  if (!is_in_reach(place.address())) return false;
  const GraphRef ref = builder_.enter(place, Graph::Arrival::kReturn, view_);
  if (ref == 0) return false;
  --returns.count;
  stack_[depth_++] = ref;
  return true;
}

// 0 if the sprint has to end here.
GraphRef Sprint::change_side(uint64_t address, size_t place) {
  if (counting_ == Counting::kBranchRanges) return 0;
  if (in_kernel_) {
    keeps_summing_ = false;  // an estimate needs the last CYC's time
    if (tokens_.sums_cycles() || !tokens_.can_estimate(place)) return 0;
  }
  set_side(!in_kernel_);
  const GraphRef target = find_target(address);
  if (target != 0 && !in_kernel_) kernel_exits_.push_back(next_.index);
  return target;
}

// A token with a target that the loop cannot take. Branch ranges are never counted this way.
void Sprint::take_slowly(EdgeId id, GraphRef target, Returns returns) {
  const Edge edge = graph_.edges()[id];
  const GraphRef bias = here_ & Graph::kBiasMask;
  log_[next_.index++] = bias | id;
  here_ = target;
  if (block_counts_) block_counts_->add(bias | id);
  if (edge.pops()) depth_ = drop_return(stack_.data() + depth_, returns) - stack_.data();
  if (edge.pushed() != 0) stack_[depth_++] = bias | edge.pushed();
}

}  // namespace branchline::formats::pt
