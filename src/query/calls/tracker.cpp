#include "query/calls/tracker.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace branchline::query::calls {

using Kind = Transfer::Kind;

Tracker::Tracker(Functions& functions, Observer& observer, const Pass& pass)
    : functions_(functions),
      observer_(observer),
      pass_(pass),
      timeless_(pass.clock == Clock::kNone),
      follows_notes_(pass.known != nullptr && pass.rules->notes_switches),
      kernel_frames_(functions, timeless_),
      unknown_(functions.named("[unknown]", Role::kPlain)),
      switches_(pass.rules->switches),
      stamp_(functions.next_stamp()) {}

[[gnu::always_inline]] inline void Tracker::take(const Transfer& transfer) {
  Tracked& thread = *running_;
  thread.instructions += transfer.instructions;
  thread.now =
      timeless_ ? thread.instructions + thread.time_waited : std::max(thread.now, transfer.time);

  const std::vector<Frame>& frames = thread.stack.frames;
  if (transfer.kind == Kind::kCall && !frames.empty() && transfer.at_entry &&
      transfer.function->role == Role::kPlain && !thread.kept) {
    push({transfer.function, transfer.link}, Edge::kCall);
  } else if (transfer.kind == Kind::kReturn &&
             frames.size() > std::max<size_t>(thread.stack.in_doubt, 1) &&
             frames.back().return_address == transfer.to &&
             frames.end()[-2].function == transfer.function && !switches(*frames.back().function)) {
    pop_certain(Edge::kCall);
  } else {
    take_unusual(transfer);
    if (thread.is_held()) return;
  }
  if (watcher_ && transfer.is_branch()) watcher_(thread, thread.context, transfer);
}

void Tracker::take_each(const Transfers& transfers, Transfers::Part part,
                        const AfterEach& after_each) {
  for (const Transfer& transfer : std::span(transfers.list).first(part.end).subspan(part.first)) {
    if (transfer.kind == Kind::kNotice) [[unlikely]] {
      offer_notice(transfers.notices[transfer.link], transfer);
    } else if (running_->is_held()) [[unlikely]] {
      hold(*running_, transfer);
    } else {
      take(transfer);
    }
    if (!ready_.empty()) [[unlikely]]
      release_ready();
    if (after_each && running_ != nullptr) after_each(*running_, &transfer - transfers.list.data());
  }
}

void Tracker::add(Transfers& transfers, const AfterEach& after_each) {
  const auto end = transfers.subtrees.end();
  for (Transfers::Part part : transfers.parts) {
    auto subtree = std::ranges::upper_bound(transfers.subtrees, part.first, {}, &Subtree::end);
    if (subtree != end && subtree->first < part.first) {
      if (subtree->is_taken && subtree->end >= part.end) continue;
      if (subtree->is_taken) {
        take_each(transfers, {part.first, part.first + 1}, after_each);  // it names the thread
        part.first = subtree->end;
      }
      ++subtree;
    }
    for (; subtree != end && subtree->first < part.end; ++subtree) {
      take_each(transfers, {part.first, subtree->first}, after_each);
      subtree->is_taken = take_subtree(*subtree, transfers);
      part.first = subtree->is_taken ? subtree->end : subtree->first;
    }
    if (part.first < part.end) take_each(transfers, part, after_each);
  }
}

// Some functions have turned out to be more than their names tell.
bool Tracker::has_only_plain_functions(const CallSums& sums) {
  const std::set<const Function*>& forks = pass_.rules->forks;
  if (switches_.empty() && forks.empty()) return true;
  return std::ranges::none_of(sums.nodes, [&](const CallSums::Node& node) {
    const Function* function = node.function != nullptr ? node.function : frames().back().function;
    const bool is_special = switches_.contains(function) || forks.contains(function);
    if (is_special) function->single_out();
    return is_special;
  });
}

// False if the stack is in a state that the worker could not allow for.
bool Tracker::take_subtree(const Subtree& subtree, const Transfers& transfers) {
  Tracked& thread = *running_;
  const Transfer& first = transfers.list[subtree.first];
  if (thread.is_held() || thread.kept || thread.resumes_at != 0 || frames().empty()) return false;
  const Frame& top = frames().back();
  const CallSums sums{
      std::span(transfers.nodes).first(subtree.end_node).subspan(subtree.first_node), subtree.time,
      subtree.instructions};
  if (top.function->role != Role::kPlain || top.stub_return != 0 || top.thunk != Thunk::kNone ||
      (subtree.caller != nullptr && subtree.caller != top.function) ||
      (!timeless_ && thread.now > first.time) || !has_only_plain_functions(sums)) {
    return false;
  }
  const uint64_t instructions = thread.instructions + first.instructions;
  if (const Token* turn = follows_notes_ ? next_known_turn() : nullptr;
      turn != nullptr &&
      pass_.known->turns[*turn].instructions <= instructions + sums.instructions) {
    return false;
  }

  const uint64_t before =
      std::exchange(thread.now, timeless_ ? instructions + thread.time_waited : first.time);
  thread.instructions = instructions;
  if (thread.selected) {
    if (!observer_.take_sums(thread, sums)) {
      thread.now = before;
      thread.instructions -= first.instructions;
      return false;
    }
    for (const CallSums::Node& node : sums.nodes.subspan(1)) note_shown(*node.function);
    if (long_calls_ != nullptr) {
      long_calls_->add(
          thread,
          std::span(transfers.slices).first(subtree.end_slice).subspan(subtree.first_slice));
    }
  }
  thread.now += sums.time;
  thread.instructions += sums.instructions;
  if (subtree.address != 0) thread.address = subtree.address;
  thread.interrupted = subtree.interrupted.value_or(thread.interrupted);
  return true;
}

std::vector<const Function*> Tracker::take_entered() {
  stamp_ = functions_.next_stamp();
  return std::exchange(entered_, {});
}

void Tracker::finish() {
  while (!awaited_.empty()) {
    give_up_waiting();
    release_ready();
  }
  for (Tracked& thread : threads_) {
    if (pass_.windows != nullptr) cross_edges(thread, pass_.windows->trace_end + 1);
    end_wait(thread, Wait::kUnended);
    drop_stack(thread, thread.exit_is_selected ? Edge::kCall : Edge::kCut);
  }
}

void Tracker::offer_notice(const Notice& notice, const Transfer& transfer) {
  Tracked& thread = thread_of(notice.context);
  if (notice.kind == Notice::Kind::kRun) running_ = &thread;
  if (!thread.is_held()) return take_notice(thread, notice, transfer.time);
  thread.held_notices.push_back(notice);
  hold(thread, transfer);
}

void Tracker::hold(Tracked& thread, const Transfer& transfer) {
  constexpr size_t kMostHeld = 2 << 20;
  thread.held.push_back(transfer);
  if (transfer.is_branch() && ++held_branches_ > kMostHeld) give_up_waiting();
}

void Tracker::give_up_waiting() {
  if (awaited_.empty()) return;
  const auto [token, thread] = *awaited_.begin();
  awaited_.erase(token);
  overtaken_.insert(token);
  ready_.push_back(thread);
}

void Tracker::release_ready() {
  Tracked* const running = running_;
  for (; !ready_.empty(); ready_.pop_front()) {
    Tracked& thread = *(running_ = ready_.front());
    for (thread.awaits = kNoToken; !thread.is_held() && !thread.held.empty();) {
      const Transfer transfer = thread.held.front();
      thread.held.pop_front();
      held_branches_ -= transfer.is_branch() ? 1 : 0;
      if (transfer.kind != Kind::kNotice) {
        take(transfer);
        continue;
      }
      take_notice(thread, thread.held_notices.front(), transfer.time);
      thread.held_notices.pop_front();
    }
  }
  running_ = running;
}

bool Tracker::switches(const Function& function) const {
  return function.role == Role::kSwitchesStack || function.role == Role::kReplacesStack ||
         function.role == Role::kResumesGoroutine ||
         (!switches_.empty() && switches_.contains(&function));
}

Tracker::Tracked& Tracker::thread_of(const trace::Context& context) {
  if (running_ != nullptr && running_->key == key_of(context) && running_->has_changed) {
    return *running_;
  }
  Tracked*& thread = threads_by_key_[key_of(context)];
  if (thread == nullptr) {
    thread = &threads_.emplace_back();
    thread->index = threads_.size() - 1;
    thread->who = context.thread;
    thread->key = key_of(context);
  }
  note_change(*thread);
  return *thread;
}

void Tracker::note_change(Tracked& thread) {
  if (!std::exchange(thread.has_changed, true)) changed_threads_.push_back(thread.index);
}

Tracker::Process& Tracker::process_of(const Tracked& thread) {
  const auto [entry, is_new] = processes_.try_emplace(thread.who.pid);
  Process& process = entry->second;
  if (is_new) {
    process.index = process_count_++;
    process.moves_stacks = pass_.rules->moving.contains(process.index);
    process.saw_start = timeless_;
  }
  if (!std::exchange(process.has_changed, true)) changed_processes_.insert(thread.who.pid);
  return process;
}

void Tracker::start_process(const Tracked& thread) {
  processes_.erase(thread.who.pid);
  process_of(thread).saw_start = true;
}

// A child process starts with a copy of the stack, on its way out of the system call.
void Tracker::take_fork(Tracked& child, const Notice& notice) {
  if (notice.parent.pid == child.who.pid) return;
  const Tracked& parent = thread_of({notice.parent});
  if (pass_.noted != nullptr) pass_.noted->children[parent.key].push_back(child.key);
  const bool is_in_time = !timeless_ && child.instructions == 0;
  if (is_in_time) start_process(child);
  const Process& elder = process_of(parent);
  process_of(child).inherits_stacks = elder.has_parked || elder.may_have_unseen_stacks();
  if (!is_in_time) return;
  // With coarse times, the record may come a little before or after the parent's call.
  const std::vector<Frame>& frames = parent.stack.frames;
  const bool forking =
      parent.resumes_at != 0 && !frames.empty() && frames.back().function->role == Role::kForks;
  if (forking || pass_.is_only()) child.starts_with = parent.at_fork;
}

void Tracker::take_notice(Tracked& thread, const Notice& notice, uint64_t time) {
  if (pass_.windows != nullptr) cross_edges(thread, time);
  switch (notice.kind) {
    case Notice::Kind::kGap: open_gap(thread, notice.reason, notice.selected); break;
    case Notice::Kind::kSystemCall: thread.absence.call = notice.call; break;
    case Notice::Kind::kSwitchOut:
    case Notice::Kind::kPreemption: switch_out(thread, notice, time); break;
    case Notice::Kind::kSwitchIn:
      end_wait(thread, time);
      if (!notice.selected || !thread.off_cpu) break;
      thread.now = std::max(thread.now, time);
      end_pause(thread);
      break;
    case Notice::Kind::kFork: take_fork(thread, notice); break;
    case Notice::Kind::kExec:
      drop_stack(thread, notice.selected ? Edge::kCall : Edge::kCut);
      thread.lost_stack = false;
      start_process(thread);
      break;
    case Notice::Kind::kExit:
      end_wait(thread, time);
      thread.exited = true;
      thread.exited_at = notice.selected ? time : 0;
      thread.exit_is_selected = notice.selected;
      break;
    case Notice::Kind::kStack: take_stack_note(thread, notice, time); break;
    case Notice::Kind::kRun: begin_run(thread, notice, time); break;
  }
}

void Tracker::deselect(Tracked& thread) {
  if (!thread.stack.frames.empty()) observer_.stop(thread);
  end_pause(thread);
  if (thread.now > thread.in_kernel_since) tell_kernel_time(thread);
  hide(thread, Edge::kCut);
  thread.selected = false;
}

void Tracker::begin_run(Tracked& thread, const Notice& notice, uint64_t time) {
  end_wait(thread, time);
  thread.context = notice.context;
  if (thread.selected && !notice.selected) deselect(thread);
  thread.who = notice.context.thread;
  enter_stream(thread, notice);
  const bool appears = notice.selected && !thread.selected;
  if (thread.off_cpu || appears) {
    thread.now = std::max(thread.now, time);
    end_pause(thread);
    thread.in_kernel_since = thread.now;
  }
  thread.selected = notice.selected;
  if (appears) show(thread, Edge::kCut);
}

void Tracker::enter_stream(Tracked& thread, const Notice& notice) {
  const auto note_loss = [this](Tracked& one) {
    if (!one.exited && !one.stack.frames.empty()) open_gap(one, "Not recorded", true);
  };
  const auto [entry, is_new] = streams_.try_emplace(notice.stream, Stream{notice.context.epoch});
  Stream& stream = entry->second;
  const bool breaks = std::exchange(stream.epoch, notice.context.epoch) != notice.context.epoch;
  if (breaks) {
    // Whoever last ran in this stream may have run in the part that is missing.
    for (const uint32_t index : std::exchange(stream.threads, {})) {
      note_change(threads_[index]);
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
  ++process_of(thread).gaps;
  if (!selected || !thread.selected) return;
  thread.in_gap = true;
  tell_enter(thread, functions_.named(fmt::format("[gap: {}]", reason), Function::Role::kGap),
             Edge::kCall);
}

void Tracker::end_pause(Tracked& thread) {
  if (thread.off_cpu || thread.in_gap) tell_leave(thread, Edge::kCall);
  if (thread.off_cpu) thread.in_kernel_since = thread.now;
  thread.off_cpu = thread.in_gap = false;
}

void Tracker::drop_stack(Tracked& thread, Edge edge) {
  if (thread.selected && !thread.stack.frames.empty()) observer_.stop(thread);
  if (pass_.noted != nullptr && kernel_frames_.of(thread.absence.away) != nullptr &&
      thread.wait.function == nullptr && !thread.off_cpu)
    pass_.rules->unended.emplace(thread.key, thread.absence.on_cpu_since());
  end_pause(thread);
  end_wait(thread, thread.now);
  if (thread.now > thread.in_kernel_since) tell_kernel_time(thread);
  thread.absence = {};
  hide(thread, edge);
  if (const auto kept = std::exchange(thread.kept, nullptr)) {
    end_turn(thread, kept->course, kept->stack, {});
  }
  end_turn(thread, thread.course, thread.stack, {});
  thread.stack = {.id = thread.stack.id};
  thread.resumes_at = 0;
}

void Tracker::show(Tracked& thread, Edge edge) {
  if (thread.stack.callers_unknown && !thread.stack.frames.empty()) {
    tell_enter(thread, unknown_, edge);
  }
  show_from(thread, 0, edge);
}

void Tracker::show_from(Tracked& thread, size_t index, Edge edge) {
  const Stack& stack = thread.stack;
  while (index < stack.frames.size()) {
    if (stack.veil.starts_at(index)) {
      tell_enter(thread, unknown_, edge);
      index = stack.veil.to;
    }
    const Frame& frame = stack.frames[index++];
    tell_enter(thread, *frame.function, edge);
    move_inline(thread, nullptr, frame.inlined, edge);
  }
}

void Tracker::hide_from(Tracked& thread, size_t index) {
  const Stack& stack = thread.stack;
  for (size_t size = stack.frames.size(); size > index;) {
    if (size == stack.veil.to) {
      size = stack.veil.from;
    } else {
      move_inline(thread, stack.frames[--size].inlined, nullptr, Edge::kCut);
    }
    tell_leave(thread, Edge::kCut);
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

}  // namespace branchline::query::calls
