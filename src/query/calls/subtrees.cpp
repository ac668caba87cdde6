// The rules here are those of tracker.cpp, landing.cpp and outside.cpp, as far as plain functions
// need them.

#include "query/calls/subtrees.h"

#include <algorithm>
#include <utility>

#include "base/prefetch.h"

namespace branchline::query::calls {
namespace {

using Kind = Transfer::Kind;

// The tracker is as quick to take fewer one by one.
constexpr uint32_t kFewestTransfers = 6;
constexpr uint32_t kAhead = 12;

bool is_plain(const Function& function) {
  return function.role == Role::kPlain && !function.stands_out();
}

}  // namespace

[[gnu::flatten]] void SubtreeFinder::find(Transfers& transfers, std::optional<uint64_t> threshold) {
  threshold_ = threshold;
  transfers_ = &transfers;
  const auto count = static_cast<uint32_t>(transfers.list.size());
  effects_.resize(count);
  stretches_.clear();
  calls_.assign(1, {});
  for (uint32_t index = 0; index < count; ++index) {
    if (count - index > kAhead) prefetch(transfers.list[index + kAhead].function);
    const Effect effect = take(index);
    effects_[index] = effect;
    if (effect == kUnusual) calls_.assign(1, {});
  }
  for (const Stretch& stretch : stretches_) {
    if (stretch.end - stretch.first >= kFewestTransfers) add_up(stretch);
  }
}

SubtreeFinder::Effect SubtreeFinder::take(uint32_t index) {
  const Transfer& transfer = transfers_->list[index];
  const Call& top = calls_.back();
  if (transfer.kind == Kind::kReturn) {
    if (calls_.size() == 1 || top.return_address != transfer.to ||
        (calls_.size() > 2 && (&top)[-1].function != transfer.function)) {
      return kUnusual;
    }
    close(calls_.size() - 1, index + 1, transfer.function);
    return Effect{1};
  }
  if (transfer.kind == Kind::kCall && transfer.at_entry && is_plain(*transfer.function)) {
    return push(index, *transfer.function, transfer.link);
  }
  return take_rare(index);
}

[[gnu::noinline]] SubtreeFinder::Effect SubtreeFinder::take_rare(uint32_t index) {
  const Transfer& transfer = transfers_->list[index];
  switch (transfer.kind) {
    case Kind::kCall:
      if (transfer.function->role != Role::kStub || transfer.thunk > Thunk::kEntry) break;
      calls_.back().stub_return = transfer.link;
      calls_.back().stub_call = index;
      return kNothing;
    case Kind::kJump:
    case Kind::kIndirectJump:
    case Kind::kInside: return take_jump(index);
    case Kind::kKernelEntry:
      if (!is_plain(*transfer.function)) break;
      calls_.push_back({transfer.function, transfer.link, index, true});
      return kPushes;
    case Kind::kKernelExit: return leave_kernel(index);
    case Kind::kEnd:
      if (!resumes_in_place(index)) break;
      pause_ = index;
      return kNothing;
    case Kind::kBegin:
      if (!pause_) break;
      if (!stretches_.empty() && stretches_.back().end == *pause_) stretches_.back().end = index;
      pause_.reset();
      return pass(index, nullptr);
    case Kind::kProgress:
    case Kind::kNotice: return only_parts_runs(transfer) ? pass(index, nullptr) : kUnusual;
    case Kind::kReturn:
    case Kind::kOrigin: break;
  }
  return kUnusual;
}

SubtreeFinder::Effect SubtreeFinder::push(uint32_t first, const Function& function,
                                          uint64_t return_address) {
  calls_.push_back({&function, return_address, first});
  return kPushes;
}

SubtreeFinder::Effect SubtreeFinder::take_jump(uint32_t index) {
  const Transfer& transfer = transfers_->list[index];
  const Function& function = *transfer.function;
  Call& top = calls_.back();
  if (function.role == Role::kStub) return pass(index, nullptr);
  if (!is_plain(function)) return kUnusual;
  if (top.stub_return != 0) {
    if (!transfer.at_entry || transfer.kind == Kind::kInside) return kUnusual;
    return push(top.stub_call, function, std::exchange(top.stub_return, 0));
  }
  const bool is_indirect = transfer.kind == Kind::kIndirectJump;
  // The frame from before may be a signal handler's, which can return by an indirect jump.
  if (calls_.size() == 1) return is_indirect ? kUnusual : pass(index, &function);
  if (&function == top.function) return is_indirect ? kNothing : pass(index, &function);
  if (is_indirect && !transfer.at_entry) return kUnusual;
  top.function = &function;
  return transfer.at_entry && transfer.kind != Kind::kInside ? kTailCalls : kRunsOn;
}

SubtreeFinder::Effect SubtreeFinder::leave_kernel(uint32_t index) {
  const auto entry = std::find_if(calls_.rbegin(), calls_.rend(),
                                  [](const Call& call) { return call.enters_kernel; });
  const size_t left = entry - calls_.rbegin() + 1;
  if (entry == calls_.rend() || entry->return_address != transfers_->list[index].to ||
      left >= kPushes) {
    return kUnusual;
  }
  close(calls_.size() - left, index + 1, nullptr);
  return static_cast<Effect>(left);
}

bool SubtreeFinder::only_parts_runs(const Transfer& transfer) const {
  return transfer.kind == Kind::kProgress ||
         (transfer.kind == Kind::kNotice && transfers_->notices[transfer.link].goes_on);
}

// As after a system call, in trace without the kernel.
bool SubtreeFinder::resumes_in_place(uint32_t index) const {
  const std::vector<Transfer>& list = transfers_->list;
  const auto next = std::find_if(list.begin() + index + 1, list.end(),
                                 [this](const Transfer& one) { return !only_parts_runs(one); });
  return list[index].link != 0 && next != list.end() && next->kind == Kind::kBegin &&
         next->to == list[index].link;
}

// The calls from `depth` on have ended.
void SubtreeFinder::close(size_t depth, uint32_t end, const Function* caller) {
  const uint32_t first = calls_[depth].first;
  calls_.resize(depth);
  while (!stretches_.empty() && stretches_.back().first > first) stretches_.pop_back();
  if (!stretches_.empty() && stretches_.back().end == first) {
    stretches_.back().end = end - 1;
    pass(end - 1, caller);
    if (stretches_.back().end == end) return;
    stretches_.back().end = first;
  }
  stretches_.push_back({first, end, caller});
}

// For a transfer that changes nothing if the top frame is the caller's.
SubtreeFinder::Effect SubtreeFinder::pass(uint32_t index, const Function* caller) {
  if (stretches_.empty() || stretches_.back().end != index) return kNothing;
  Stretch& last = stretches_.back();
  if (last.caller == nullptr) last.caller = caller;
  if (caller == nullptr || caller == last.caller) last.end = index + 1;
  return kNothing;
}

// A node that has dropped out of the table is made again, which does no harm.
uint32_t SubtreeFinder::child(uint32_t root, uint32_t parent, const Function* function) {
  std::vector<CallSums::Node>& nodes = transfers_->nodes;
  const uint64_t key = reinterpret_cast<uintptr_t>(function) + (uint64_t{parent} << 40);
  uint32_t& node = recent_nodes_[key * 0x9e3779b97f4a7c15 >> (64 - kSlotBits)];
  if (node <= root || node >= nodes.size() || nodes[node].function != function ||
      nodes[node].parent != parent - root) {
    node = nodes.size();
    nodes.push_back({function, parent - root});
  }
  return node;
}

void SubtreeFinder::enter_slice(const Function* function, uint64_t time) {
  if (threshold_) open_slices_.emplace_back(function, time);
}

void SubtreeFinder::leave_slice(uint64_t time) {
  if (!threshold_) return;
  const auto [function, start] = open_slices_.back();
  open_slices_.pop_back();
  const Slice slice{start, time, function, static_cast<uint32_t>(open_slices_.size()), 0, 1};
  slice_count_ = add_slice(slices_.data(), slice_count_, slice, *threshold_);
}

void SubtreeFinder::add_up(const Stretch& stretch) {
  std::vector<CallSums::Node>& nodes = transfers_->nodes;
  const Transfer* const list = transfers_->list.data();
  const auto root = static_cast<uint32_t>(nodes.size());
  Subtree subtree{stretch.first, stretch.end, root, 0, stretch.caller};
  nodes.push_back({});
  uint32_t node = root;
  const uint64_t start = list[stretch.first].time;
  uint64_t now = start;
  const Function* kernel = nullptr;  // the frame of the latest end of trace
  uint64_t left_at = 0;
  slices_.resize(std::max<size_t>(slices_.size(), stretch.end - stretch.first));
  slice_count_ = 0;
  for (uint32_t index = stretch.first; index < stretch.end; ++index) {
    const Transfer& transfer = list[index];
    const uint32_t instructions = index != stretch.first ? transfer.instructions : 0;
    const uint64_t time = timeless_ ? instructions : std::max(now, transfer.time) - now;
    now += time;
    subtree.instructions += instructions;
    nodes[node].time += time;
    nodes[node].instructions += instructions;

    const Effect effect = effects_[index];
    if (transfer.kind == Kind::kReturn) {
      node = root + nodes[node].parent;
      leave_slice(now - start);
      continue;
    }
    if (effect >= kPushes) {
      node = child(root, effect == kPushes ? node : root + nodes[node].parent, transfer.function);
      nodes[node].calls += effect != kRunsOn ? 1 : 0;
      if (effect != kPushes) leave_slice(now - start);
      enter_slice(transfer.function, now - start);
      if (transfer.kind == Kind::kCall) continue;
    } else {
      for (int left = effect; left != 0; --left) {
        node = root + nodes[node].parent;
        leave_slice(now - start);
      }
    }
    if (transfer.to != 0) subtree.address = transfer.to;
    if (transfer.kind == Kind::kEnd) {
      subtree.interrupted = transfer.is_interrupt();
      kernel = kernel_frames_.of(transfer.away);
      left_at = now;
    } else if (transfer.kind == Kind::kBegin && kernel != nullptr) {
      const uint32_t visit = child(root, node, kernel);
      nodes[node].time -= now - left_at;
      nodes[visit].time += now - left_at;
      ++nodes[visit].calls;
      enter_slice(kernel, left_at - start);
      leave_slice(now - start);
    }
  }
  subtree.end_node = nodes.size();
  subtree.time = now - start;
  std::vector<Slice>& slices = transfers_->slices;
  subtree.first_slice = slices.size();
  slices.insert(slices.end(), slices_.data(), slices_.data() + slice_count_);
  subtree.end_slice = slices.size();
  transfers_->subtrees.push_back(subtree);
}

}  // namespace branchline::query::calls
