#include "emulate/wakes.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

namespace branchline::emulate {
namespace {

using Kind = Condition::Kind;

// How long the host may take to run a thread that was woken. Where it is only a guess that one
// call woke another, the two must be closer.
constexpr uint64_t kLongestWakeUp = 1'000'000'000;
constexpr uint64_t kLongestGuessedWakeUp = 50'000'000;

constexpr Condition kAnyTraffic{Kind::kTraffic};
constexpr Condition kAnyProcessEnd{Kind::kChildEnd, UINT64_MAX};  // which closes its descriptors
constexpr uint64_t kAllCalls = UINT64_MAX;

// Calls `take` with each condition that comes true together with `brought`.
template <typename Take>
void for_each_effect(Condition brought, Take take) {
  if (!brought) return;
  if (brought.kind() != Kind::kTraffic) take(brought);
  if (brought.kind() == Kind::kChildEnd) take(kAnyProcessEnd);
  if (brought.kind() == Kind::kTraffic || brought.kind() == Kind::kPipeData) take(kAnyTraffic);
}

// Calls `take` with each condition that can end `call` in this way, and whether that is a guess.
template <typename Take>
void for_each_cause(const PendingCall& call, Ending ending, Take take) {
  const Condition awaited = call.start.awaits;
  if (ending == Ending::kInterrupted) {
    take(Condition(Kind::kSignal, call.task.tid), false);
    take(Condition(Kind::kSignal, call.task.pid), true);
    take(Condition(Kind::kChildEnd, call.task.pid), true);
  }
  if (ending != Ending::kWoken) return;
  switch (awaited.kind()) {
    case Kind::kLock: return take(Condition(Kind::kFutex, awaited.value()), false);
    case Kind::kTraffic: take(kAnyTraffic, true); return take(kAnyProcessEnd, true);
    case Kind::kPipeData: take(kAnyProcessEnd, true); [[fallthrough]];
    default: return take(awaited, false);
  }
}

}  // namespace

Wakes::Wakes() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    struct stat status{};
    if (fstat(descriptor, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode))) {
      inherited_inodes_.insert(status.st_ino);
    }
  }
}

// What is at the other end of the streams that the program was given is not traced.
Condition Wakes::without_outside(Condition condition) const {
  const Kind kind = condition.kind();
  const bool has_inode =
      kind == Kind::kPipeData || kind == Kind::kPipeRoom || kind == Kind::kTraffic;
  return has_inode && inherited_inodes_.contains(condition.value()) ? Condition() : condition;
}

PendingCall Wakes::begin(TaskId task, const CallStart& start, uint64_t time, LastWait last_wait) {
  PendingCall call{task, start, time, ++calls_};
  if (start.awaits && !without_outside(start.awaits)) call.start.awaits = Kind::kOutside;
  call.start.brings = without_outside(start.brings);
  // Until it returns, it may yet wake a call that began after it. An exit never returns.
  for_each_effect(call.start.brings, [&](Condition effect) {
    const bool stays_open = effect.word() != kAnyProcessEnd.word();
    latest_[effect.word()] = {time, start.real_time, call.number,
                              stays_open ? kAllCalls : call.number, last_wait};
  });
  return call;
}

// Meanwhile the other thread can have waited until the end of its last wait, and worked since.
uint64_t Wakes::longest_wait_for(const Wake& wake, const CallEnd& end) {
  const uint64_t start = end.real_time - end.length;
  const uint64_t waited = std::max(wake.last_wait.real_time, start) - start;
  return std::min(cycles_in(end.length), cycles_in(waited) + wake.time - wake.last_wait.time);
}

uint64_t Wakes::end_of(const PendingCall& call, const CallEnd& end) const {
  const Wake* cause = nullptr;
  for_each_cause(call, end.ending, [&](Condition condition, bool is_guess) {
    const auto found = latest_.find(condition.word());
    if (found == latest_.end()) return;
    const Wake& wake = found->second;
    if (wake.call == call.number || wake.last_call < call.number) return;
    if (wake.real_time + (is_guess ? kLongestGuessedWakeUp : kLongestWakeUp) < end.real_time)
      return;
    if (cause == nullptr || wake.call > cause->call) cause = &wake;
  });
  if (cause == nullptr) return call.time + cycles_in(end.length);
  const uint64_t woken = std::max(cause->time, call.time);
  const Kind kind = call.start.awaits.kind();
  if (kind != Kind::kLock && kind != Kind::kThreadEnd) return woken;
  // A thread that has slept is far ahead of one that has computed meanwhile. That the two then meet
  // at a lock or a join must not make the wait much longer than it can have been.
  const uint64_t longest = longest_wait_for(*cause, end);
  return woken - call.time > 2 * longest ? call.time + longest : woken;
}

uint64_t Wakes::earliest_end_of(const PendingCall& call, uint64_t length) const {
  uint64_t earliest = UINT64_MAX;
  for (const Ending ending : {Ending::kWoken, Ending::kTimedOut, Ending::kInterrupted}) {
    earliest = std::min(earliest, end_of(call, {ending, length, real_time_}));
  }
  return earliest;
}

void Wakes::finish(const PendingCall& call, Ending ending) {
  for_each_effect(call.start.brings, [&](Condition effect) {
    const auto found = latest_.find(effect.word());
    if (found != latest_.end() && found->second.call == call.number) {
      found->second.last_call = calls_;
    }
  });
  // A child is waited for once.
  if (call.start.awaits.kind() == Kind::kChildEnd && ending == Ending::kWoken) {
    latest_.erase(call.start.awaits.word());
  }
}

void Wakes::set_real_time(uint64_t now) {
  real_time_ = now;
  std::erase_if(latest_,
                [&](const auto& entry) { return entry.second.real_time + kLongestWakeUp < now; });
}

}  // namespace branchline::emulate
