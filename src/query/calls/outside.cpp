#include "query/calls/outside.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "query/calls/tracker.h"

namespace branchline::query::calls {
namespace {

constexpr std::string_view kInterrupt = "[interrupt]";
constexpr std::string_view kPreempted = "[preempted]";

}  // namespace

KernelFrames::KernelFrames(Functions& functions, bool timeless) {
  if (timeless) return;
  system_call_ = &functions.named("[syscall]", Role::kKernel);
  interrupt_ = &functions.named(kInterrupt, Role::kKernel);
}

bool is_disturbance(const Function& function) {
  return !function.is_code() &&
         (function.bare_name == kInterrupt || function.bare_name == kPreempted);
}

void Tracker::begin_absence(const Transfer& transfer) {
  Tracked& thread = *running_;
  thread.absence = {.away = transfer.away,
                    .call = transfer.away == Away::kSystemCall ? transfer.call : SystemCall{},
                    .start = thread.now,
                    .resumes_at = transfer.link,
                    .moment = thread.who.valid_until - 1,
                    .cpu = thread.context.cpu};
  thread.in_kernel_since = thread.now;
}

// The frame is told of only once it has ended, so nothing else has to allow for an open one.
void Tracker::tell_kernel_time(Tracked& thread) {
  const Function* const frame = kernel_frames_.of(thread.absence.away);
  if (frame == nullptr || thread.off_cpu) return;
  const uint64_t now = std::exchange(thread.now, thread.in_kernel_since);
  tell_enter(thread, *frame, thread.absence.has_waited ? Edge::kCut : Edge::kCall);
  thread.now = thread.in_kernel_since = now;
  tell_leave(thread, Edge::kCall);
}

const Function& Tracker::frame_of_wait(const Tracked& thread, bool is_preempted) {
  const std::optional<SystemCall> call =
      is_preempted ? std::nullopt : std::optional(thread.absence.call);
  const Function*& frame = wait_frames_[call];
  if (frame == nullptr) {
    frame = &functions_.named(
        call ? fmt::format("[blocked: {}]", call->name()) : std::string(kPreempted), Role::kOffCpu);
  }
  return *frame;
}

void Tracker::switch_out(Tracked& thread, const Notice& notice, uint64_t time) {
  if (thread.wait.function != nullptr || thread.stack.frames.empty()) return;
  const bool is_preempted = notice.kind == Notice::Kind::kPreemption;
  if (!is_preempted && (thread.exited || thread.absence.call.never_returns())) return;
  thread.wait = {&frame_of_wait(thread, is_preempted), std::max(thread.now, time), notice.moment,
                 notice.context.cpu};
  if (notice.selected && !thread.off_cpu) {
    thread.now = thread.wait.start;
    tell_kernel_time(thread);
    thread.off_cpu = true;
    tell_enter(thread, *thread.wait.function, Edge::kCall);
  }
  thread.absence.has_waited = true;
  thread.absence.was_preempted = thread.absence.was_preempted || is_preempted;
}

void Tracker::end_wait(Tracked& thread, uint64_t time) {
  if (thread.wait.function == nullptr) return;
  const Wait wait = std::exchange(thread.wait, {});
  thread.absence.woken_at = time;
  observer_.waited(thread, wait, std::max(wait.start, time));
}

// Such a thread has no transfer at the edge of a window, where it has to be shown or hidden.
void Tracker::cross_edges(Tracked& thread, uint64_t time) {
  const Absence& absence = thread.absence;
  const bool waits = thread.wait.function != nullptr;
  if (thread.exited || thread.in_gap || thread.stack.frames.empty()) return;
  if (waits ? observer_.clips() != Observer::Clips::kKernelAndWaits
            : kernel_frames_.of(absence.away) == nullptr ||
                  pass_.rules->unended.contains({thread.key, absence.on_cpu_since()})) {
    return;
  }

  const Filter& filter = pass_.windows->filter;
  for (const TimeRange& range : filter.times) {
    const uint64_t since = std::max(thread.now, waits ? thread.wait.start : absence.woken_at);
    if (range.start >= time || range.end <= since) continue;
    if (!thread.selected) {
      const history::Thread who = pass_.windows->history.thread(
          thread.who.pid, thread.who.tid, waits ? thread.wait.moment : absence.moment);
      if (!filter.keeps_thread(who) || !filter.keeps_cpu(waits ? thread.wait.cpu : absence.cpu))
        return;
      thread.who = who;
      thread.now = thread.in_kernel_since = std::max(since, range.start);
      thread.selected = true;
      show(thread, Edge::kCut);
      thread.off_cpu = waits;
      if (waits) tell_enter(thread, *thread.wait.function, Edge::kCut);
    }
    if (time <= range.end) return;
    thread.now = range.end;
    deselect(thread);
  }
}

}  // namespace branchline::query::calls
