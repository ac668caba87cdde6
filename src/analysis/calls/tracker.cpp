#include "analysis/calls/tracker.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace branchline::analysis::calls {

using Kind = Transfer::Kind;

Tracker::Tracker(Functions& functions, Observer& observer, const Revealed& known, bool timeless)
    : functions_(functions),
      observer_(observer),
      known_(known),
      timeless_(timeless),
      off_cpu_(functions.named("[off CPU]", Function::Role::kOffCpu)) {}

void Tracker::add(const Transfers& transfers) {
  if (next_ > 2 * (pending_.size() - next_)) {
    pending_.erase(pending_.begin(), pending_.begin() + next_);
    next_ = 0;
  }
  pending_.insert(pending_.end(), transfers.list.begin(), transfers.list.end());
  notices_.insert(notices_.end(), transfers.notices.begin(), transfers.notices.end());
  pending_branches_ += transfers.branches;
  take_pending(kLookahead);
}

void Tracker::finish() {
  take_pending(0);
  for (Tracked& thread : threads_) drop_stack(thread, thread.exited ? Edge::kCall : Edge::kCut);
}

void Tracker::take_pending(size_t branches_to_keep) {
  while (next_ < pending_.size()) {
    const Transfer& transfer = pending_[next_];
    if (transfer.is_branch()) {
      if (pending_branches_ <= branches_to_keep) return;
      --pending_branches_;
    }
    ++next_;
    take(transfer);
  }
}

[[gnu::always_inline]] inline void Tracker::take(const Transfer& transfer) {
  if (transfer.kind == Kind::kNotice) [[unlikely]] {
    take_notice(notices_.front(), transfer.time);
    notices_.pop_front();
    return;
  }
  Tracked& thread = *running_;
  thread.instructions += transfer.instructions;
  thread.now = timeless_ ? thread.instructions : std::max(thread.now, transfer.time);

  const std::vector<Frame>& frames = thread.stack.frames;
  if (transfer.kind == Kind::kCall && !frames.empty() && transfer.at_entry &&
      transfer.function->role == Function::Role::kPlain) {
    push({transfer.function, transfer.link}, Edge::kCall);
  } else if (transfer.kind == Kind::kReturn && frames.size() > 1 &&
             frames.back().return_address == transfer.to &&
             frames.end()[-2].function == transfer.function && !switches(*frames.back().function)) {
    pop(Edge::kCall);
  } else {
    take_unusual(transfer);
  }
  if (watcher_ && transfer.is_branch()) watcher_(thread, context_, transfer);
}

bool Tracker::switches(const Function& function) const {
  return function.role == Function::Role::kSwitchesStack ||
         (!seen_switching_.empty() && seen_switching_.contains(&function));
}

Tracker::Tracked& Tracker::thread_of(const trace::Context& context) {
  Tracked*& thread = threads_by_key_[key_of(context)];
  if (thread == nullptr) {
    thread = &threads_.emplace_back();
    thread->index = threads_.size() - 1;
    thread->who = context.thread;
  }
  return *thread;
}

void Tracker::take_notice(const Notice& notice, uint64_t time) {
  if (notice.kind == Notice::Kind::kRun) return begin_run(notice, time);
  Tracked& thread = thread_of(notice.context);
  switch (notice.kind) {
    case Notice::Kind::kGap: open_gap(thread, notice.reason, notice.selected); break;
    case Notice::Kind::kSwitchOut:
      if (!notice.selected || thread.off_cpu || thread.stack.frames.empty()) break;
      thread.now = std::max(thread.now, time);
      thread.off_cpu = true;
      tell_enter(thread, off_cpu_, Edge::kCall);
      break;
    case Notice::Kind::kSwitchIn:
      if (!notice.selected || !thread.off_cpu) break;
      thread.now = std::max(thread.now, time);
      end_pause(thread);
      break;
    case Notice::Kind::kFork:
      // A child process starts with a copy of the stack, on its way out of the system call.
      if (notice.parent.pid != thread.who.pid && thread.stack.frames.empty() && !thread.selected) {
        const Tracked& parent = thread_of({notice.parent});
        // With coarse times, the record may come a little before or after the parent's call.
        const std::vector<Frame>& frames = parent.stack.frames;
        const bool forking =
            !frames.empty() && frames.back().function->role == Function::Role::kForks;
        thread.stack = forking ? parent.stack : parent.at_fork;
        thread.stack.id = ++stacks_;
        thread.stack.first_thread = thread.index;
        thread.stack.first_instruction = ~uint64_t{0};
      }
      break;
    case Notice::Kind::kExec:
      drop_stack(thread, notice.selected ? Edge::kCall : Edge::kCut);
      thread.lost_stack = false;
      suspended_.erase(thread.who.pid);
      break;
    case Notice::Kind::kExit: thread.exited = notice.selected; break;
    case Notice::Kind::kRun: break;
  }
}

void Tracker::begin_run(const Notice& notice, uint64_t time) {
  Tracked& thread = thread_of(notice.context);
  running_ = &thread;
  context_ = notice.context;
  if (thread.selected && !notice.selected) {
    if (!thread.stack.frames.empty()) observer_.stop(thread);
    end_pause(thread);
    hide(thread, Edge::kCut);
    thread.selected = false;
  }
  thread.who = context_.thread;
  enter_stream(thread, notice);
  const bool appears = notice.selected && !thread.selected;
  if (thread.off_cpu || appears) {
    thread.now = std::max(thread.now, time);
    end_pause(thread);
  }
  thread.selected = notice.selected;
  if (appears) show(thread, Edge::kCut);
}

void Tracker::enter_stream(Tracked& thread, const Notice& notice) {
  const auto note_loss = [this](Tracked& one) {
    if (!one.exited && !one.stack.frames.empty()) open_gap(one, "Not recorded", true);
  };
  const auto [entry, is_new] = streams_.try_emplace(notice.stream, Stream{context_.epoch});
  Stream& stream = entry->second;
  const bool breaks = std::exchange(stream.epoch, context_.epoch) != context_.epoch;
  if (breaks) {
    // Whoever last ran in this stream may have run in the part that is missing.
    for (const uint32_t index : std::exchange(stream.threads, {})) {
      note_loss(threads_[index]);
      threads_[index].stream = SIZE_MAX;
    }
  }
  if ((is_new || breaks) && notice.midway) note_loss(thread);
  if (thread.stream == notice.stream) return;
  if (thread.stream != SIZE_MAX) streams_[thread.stream].threads.erase(thread.index);
  stream.threads.insert(thread.index);
  thread.stream = notice.stream;
}

void Tracker::open_gap(Tracked& thread, std::string_view reason, bool selected) {
  drop_stack(thread, Edge::kCut);
  thread.lost_stack = true;
  if (!selected || !thread.selected) return;
  ++gaps_;
  thread.in_gap = true;
  tell_enter(thread, functions_.named(fmt::format("[gap: {}]", reason), Function::Role::kGap),
             Edge::kCall);
}

void Tracker::end_pause(Tracked& thread) {
  if (thread.off_cpu || thread.in_gap) tell_leave(thread, Edge::kCall);
  thread.off_cpu = thread.in_gap = false;
}

void Tracker::drop_stack(Tracked& thread, Edge edge) {
  if (thread.selected && !thread.stack.frames.empty()) observer_.stop(thread);
  end_pause(thread);
  hide(thread, edge);
  thread.stack.frames.clear();
  thread.resumes_at = 0;
}

void Tracker::show(Tracked& thread, Edge edge) {
  for (const Frame& frame : thread.stack.frames) {
    tell_enter(thread, *frame.function, edge);
    move_inline(thread, nullptr, frame.inlined, edge);
  }
}

void Tracker::hide(Tracked& thread, Edge edge) {
  while (thread.depth != 0) tell_leave(thread, edge);
}

void Tracker::move_inline(Tracked& thread, const Inlined* from, const Inlined* to, Edge edge) {
  if (from == to || !thread.selected) return;
  if (to == nullptr || (from != nullptr && from->depth >= to->depth)) {
    --thread.depth;
    observer_.leave_inlined(thread, *from, edge);
    move_inline(thread, from->outer, to, edge);
  } else {
    move_inline(thread, from, to->outer, edge);
    to->function->shown = true;
    observer_.enter_inlined(thread, *to, edge);
    ++thread.depth;
  }
}

}  // namespace branchline::analysis::calls
