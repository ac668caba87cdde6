#include "query/contexts/follower.h"

#include <algorithm>
#include <utility>

namespace branchline::query::contexts {
namespace {

using calls::Edge;
using calls::Frame;
using calls::Function;
using calls::Thread;

// Where the call of the frame that is being entered returns to; 0 if it was not called.
uint64_t return_address_of(const Thread& thread, const Function& function) {
  const calls::Stack& stack = thread.stack;
  const size_t index = stack.veil.index_at(thread.depth - (stack.callers_unknown ? 1 : 0));
  if (index >= stack.frames.size()) return 0;
  const Frame& frame = stack.frames[index];
  return frame.function == &function && frame.kind == Frame::Kind::kCall ? frame.return_address : 0;
}

}  // namespace

inline Follower::Position& Follower::charge(const Thread& thread) {
  if (thread.index >= positions_.size()) [[unlikely]]
    positions_.resize(thread.index + 1);
  Position& position = positions_[thread.index];
  Context& context = contexts_[position.levels.back().context];
  context.instructions +=
      thread.instructions - std::exchange(position.instructions, thread.instructions);
  context.time += thread.now - std::exchange(position.now, thread.now);
  return position;
}

inline uint64_t Follower::offset_of(const history::Memory& memory, uint64_t address) {
  const Region& latest = regions_[0];
  const bool is_known = memory.version == memory_version_ && address - latest.start < latest.size;
  return is_known ? address + latest.bias : find_offset(memory, address);
}

uint64_t Follower::find_offset(const history::Memory& memory, uint64_t address) {
  if (std::exchange(memory_version_, memory.version) != memory.version) regions_ = {};
  auto* region = std::ranges::find_if(
      regions_, [address](const Region& one) { return address - one.start < one.size; });
  if (region == regions_.end()) {
    const history::Mapping mapping = address >= session_.kernel_start()
                                         ? memory.find_kernel(address)
                                         : memory.find_user(address);
    if (mapping.file == nullptr) return kOutside;
    const uint64_t offset = session_.images().image(*mapping.file).offset_of(mapping, address);
    *--region = {mapping.start, mapping.end - mapping.start, offset - address};
  }
  std::rotate(regions_.begin(), region, region + 1);
  return address + regions_[0].bias;
}

inline Follower::Arc& Follower::slot_for(Node caller, uint64_t site, uint32_t function) {
  const uint64_t key = (uint64_t{caller} << 32) + (uint64_t{function} << 16) + site;
  const size_t first = key * 0x9e3779b97f4a7c15 >> shift_;
  const auto is_it = [&](const Arc& arc) {
    return arc.caller == caller && arc.site == site && arc.function == function;
  };
  if (is_it(arcs_[first])) [[likely]]
    return arcs_[first];
  // It moves to the front, as in PieceCounts.
  for (size_t slot = first;; slot = (slot + 1) & (UINT64_MAX >> shift_)) {
    if (arcs_[slot].caller == kRoot) return arcs_[slot];
    if (!is_it(arcs_[slot])) continue;
    std::swap(arcs_[slot], arcs_[first]);
    return arcs_[first];
  }
}

void Follower::enter(const Thread& thread, const Function& function, Edge edge) {
  Position& position = charge(thread);
  const bool is_tail_call = edge == Edge::kTailCall;
  const uint64_t calls = is_tail_call || edge == Edge::kCall ? 1 : 0;
  const Node caller = is_tail_call ? position.left : position.levels.back().context;
  Level level{.began = thread.instructions};
  if (!function.is_code()) [[unlikely]]
    return position.levels.push_back(level);

  if (caller == kRoot) [[unlikely]] {
    level.context = base_of(callee_for(thread, function));
  } else {
    const uint64_t after = is_tail_call ? thread.jumped_at : return_address_of(thread, function);
    const uint64_t site = after != 0 ? offset_of(thread.who.memory, after - 1) : kOutside;
    Arc* arc = &slot_for(caller, site, function.index);
    if (arc->caller == kRoot) [[unlikely]]
      arc = &add_arc(caller, site, callee_for(thread, function));
    if (arc->claim != 0 && claims_[arc->claim] >= price_) admit(*arc);
    arc->calls += calls;
    level.context = arc->callee;
    level.claim = arc->claim;
  }
  contexts_[level.context].entries += calls;
  position.levels.push_back(level);
}

void Follower::leave(const Thread& thread, Edge /*edge*/) {
  Position& position = charge(thread);
  const Level& level = position.levels.back();
  claims_[level.claim] += thread.instructions - level.began;
  position.left = level.context;
  position.levels.pop_back();
}

Follower::Callee& Follower::callee_for(const Thread& thread, const Function& function) {
  if (function.index >= callees_.size()) callees_.resize(function.index + 1);
  Callee& callee = callees_[function.index];
  if (std::exchange(callee.function, &function) == nullptr && function.symbol != nullptr) {
    // The kernel's symbols have addresses.
    const uint64_t start = function.symbol->start;
    callee.start = start >= session_.kernel_start() ? offset_of(thread.who.memory, start) : start;
  }
  return callee;
}

Follower::Node Follower::base_of(Callee& callee) {
  if (callee.base == kRoot) callee.base = add_context(kRoot, kOutside, callee.function->index);
  return callee.base;
}

Follower::Node Follower::add_context(Node parent, uint64_t site, uint32_t function) {
  contexts_.push_back(
      {.site = site, .function = function, .parent = parent, .depth = contexts_[parent].depth + 1});
  return contexts_.size() - 1;
}

// If the new call completes a row of calls that repeats the row before, this is the context at the
// end of that one. Otherwise it is the root.
Follower::Node Follower::without_repeat(Node caller, uint64_t site, uint32_t function) const {
  const auto is_call = [this](Node node, uint64_t from, uint32_t to) {
    return contexts_[node].site == from && contexts_[node].function == to;
  };
  const uint32_t longest = (contexts_[caller].depth + 1) / 2;
  Node end = caller;
  for (uint32_t length = 1; length <= longest; ++length, end = contexts_[end].parent) {
    if (!is_call(end, site, function)) continue;
    Node later = caller;
    for (Node earlier = contexts_[end].parent;
         later != end && is_call(earlier, contexts_[later].site, contexts_[later].function);
         earlier = contexts_[earlier].parent) {
      later = contexts_[later].parent;
    }
    if (later == end) return end;
  }
  return kRoot;
}

Follower::Arc& Follower::add_arc(Node caller, uint64_t site, Callee& callee) {
  if (2 * ++arc_count_ > arcs_.size()) {
    const auto old = std::exchange(arcs_, std::pmr::vector<Arc>(2 * arcs_.size(), huge_pages()));
    --shift_;
    for (const Arc& arc : old) {
      if (arc.caller != kRoot) slot_for(arc.caller, arc.site, arc.function) = arc;
    }
  }
  const uint32_t function = callee.function->index;
  Arc& arc = slot_for(caller, site, function);
  arc = {site, 0, caller, function, without_repeat(caller, site, function), 0};
  if (arc.callee != kRoot) return arc;
  const bool may_grow = budget_ != 0 && contexts_[caller].depth < ContextTree::kMostFrames;
  // A phase of the program may be called only once, and so could never earn its context.
  if (may_grow && (price_ == 0 || !callee.has_context)) {
    admit(arc);
    return arc;
  }
  arc.callee = base_of(callee);
  if (may_grow) {
    arc.claim = claims_.size();
    claims_.push_back(0);
  }
  return arc;
}

void Follower::admit(Arc& arc) {
  constexpr size_t kLeastBudget = 1000;
  constexpr size_t kFreeBudgets = 2;
  constexpr uint64_t kFirstPrice = 1024;
  constexpr uint64_t kRise = 4;
  arc.callee = add_context(arc.caller, arc.site, arc.function);
  arc.claim = 0;
  if (!std::exchange(callees_[arc.function].has_context, true)) return;
  const size_t step = std::max(budget_, kLeastBudget);
  ++admitted_;
  if (admitted_ % step == 0 && admitted_ / step >= kFreeBudgets) {
    price_ = std::clamp(price_ * kRise, kFirstPrice, UINT64_MAX / kRise);
  }
}

}  // namespace branchline::query::contexts
