#include "query/calls/inline_passes.h"

namespace branchline::query::calls {

InlinePasses::Frame* InlinePasses::frame_at(const Thread& thread, uint32_t depth) {
  const auto stack = stacks_.find(thread.stack.id);
  if (stack == stacks_.end() || stack->second.back().depth != depth) return nullptr;
  return &stack->second.back();
}

bool InlinePasses::enter(const Thread& thread, const Inlined& copy, Edge edge) {
  if (edge != Edge::kCall) return false;
  const uint32_t depth = thread.depth - copy.depth;
  Frame* frame = frame_at(thread, depth);
  if (frame == nullptr) frame = &stacks_[thread.stack.id].emplace_back(Frame{depth});
  const uint64_t outer = copy.outer != nullptr ? frame->passes[copy.outer].number : 0;
  Pass& pass = frame->passes[&copy];
  pass.decisions_outside += frame->decisions - pass.left_at;

  const auto block = pass.blocks.find(thread.origin->block);
  const bool loops_outside = block != pass.blocks.end() && block->second.first == pass.number &&
                             block->second.second != pass.decisions_outside;
  const bool at_entry = thread.origin->is_entry_of(copy);
  const bool begins =
      pass.number == 0 || pass.outer != outer || loops_outside || (at_entry && pass.has_entered);
  if (begins) pass.number = ++passes_;
  pass.outer = outer;
  pass.has_entered = at_entry || (pass.has_entered && !begins);
  return begins && !copy.is_split_part;
}

void InlinePasses::leave(const Thread& thread, const Inlined& copy) {
  if (Frame* frame = frame_at(thread, thread.depth - copy.depth)) {
    frame->passes[&copy].left_at = frame->decisions;
  }
}

void InlinePasses::line(const Thread& thread, const Origin& origin) {
  const Inlined* copy = origin.inlined;
  Frame* frame = frame_at(thread, thread.depth - 1 - (copy != nullptr ? copy->depth : 0));
  if (frame == nullptr) return;
  frame->decisions += origin.decides ? 1 : 0;
  for (; copy != nullptr; copy = copy->outer) {
    Pass& pass = frame->passes[copy];
    pass.blocks[origin.block] = {pass.number, pass.decisions_outside};
  }
}

void InlinePasses::end_frames(const Thread& thread) {
  const auto stack = stacks_.find(thread.stack.id);
  if (stack == stacks_.end()) return;
  std::vector<Frame>& frames = stack->second;
  while (!frames.empty() && frames.back().depth >= thread.depth) frames.pop_back();
  if (frames.empty()) stacks_.erase(stack);
}

}  // namespace branchline::query::calls
