#include "emulate/wakes.h"

#include <algorithm>

namespace branchline::emulate {
namespace {

using Kind = Condition::Kind;

// How long the host may take to run a thread that was woken. A signal to a whole process need not
// be the one that came to a certain thread, so there the two must be closer.
constexpr uint64_t kLongestWakeUp = 1'000'000'000;
constexpr uint64_t kLongestDelivery = 50'000'000;
constexpr uint64_t kLongestUnread = 20'000'000'000;

constexpr uint64_t kAllCalls = UINT64_MAX;

// Conditions that wake the same waiters have one key.
uint64_t key_of(Condition condition) {
  switch (condition.kind()) {
    case Kind::kLock: return Condition(Kind::kFutex, condition.value()).word();
    case Kind::kBytes:
    case Kind::kClosed: return Condition(Kind::kEvent, condition.value()).word();
    default: return condition.word();
  }
}

bool is_on_stream(Condition condition) {
  const Kind kind = condition.kind();
  return kind == Kind::kBytes || kind == Kind::kEvent || kind == Kind::kClosed ||
         kind == Kind::kRoom;
}

}  // namespace

// Until the call returns, it may yet wake one that began after it. An exit never returns.
void Wakes::bring(const PendingCall& call, Condition brought, LastWait last_wait) {
  const Deed deed{call.time, call.task.tid};
  Wake wake{deed, call.start.real_time, call.number, kAllCalls, last_wait};
  latest_[key_of(brought)] = wake;
  if (brought.kind() == Kind::kChildEnd)
    latest_[key_of({Kind::kRelease, id_of(call.task.pid)})] = wake;
  if (brought.kind() == Kind::kBytes) streams_.begin_write(brought.value(), call.number, deed);
  if (brought.kind() == Kind::kEvent) streams_.signal(brought.value(), deed);
  if (brought.kind() == Kind::kClosed) streams_.close(brought.value(), deed);
  if (!is_on_stream(brought)) return;
  wake.last_call = call.number;
  latest_[key_of(Kind::kAnyStream)] = wake;
}

PendingCall Wakes::begin(TaskId task, const CallStart& start, uint64_t time, LastWait last_wait) {
  PendingCall call{task, start, time, ++calls_};
  if (start.brings) bring(call, start.brings, last_wait);
  return call;
}

void Wakes::close(const PendingCall& call, Condition closed) { bring(call, closed, {}); }

const Wakes::Wake* Wakes::wake_of(const PendingCall& call, Condition condition,
                                  uint64_t real_time) const {
  const auto found = latest_.find(key_of(condition));
  if (found == latest_.end()) return nullptr;
  const Wake& wake = found->second;
  const bool overlaps = wake.call != call.number && wake.last_call >= call.number;
  return overlaps && wake.real_time + kLongestWakeUp >= real_time ? &wake : nullptr;
}

const Wakes::Wake* Wakes::signal_for(const PendingCall& call, uint64_t real_time) const {
  const Wake* latest = wake_of(call, {Kind::kSignal, id_of(call.task.tid)}, real_time);
  for (const Kind kind : {Kind::kSignal, Kind::kChildEnd}) {
    const Wake* wake = wake_of(call, {kind, id_of(call.task.pid)}, real_time);
    if (wake == nullptr || wake->real_time + kLongestDelivery < real_time) continue;
    if (latest == nullptr || wake->call > latest->call) latest = wake;
  }
  return latest;
}

// When the very thing that a call returns came to be, if that is known.
std::optional<Deed> Wakes::take(Condition condition, uint64_t bytes) {
  switch (condition.kind()) {
    case Kind::kBytes:
      if (const auto deed = streams_.read(condition.value(), bytes); deed || bytes != 0)
        return deed;
      [[fallthrough]];
    case Kind::kClosed: return streams_.closed_at(condition.value());
    case Kind::kEvent: return streams_.first_signal(condition.value(), bytes != 0);
    case Kind::kProcessEnd: {
      const auto found = process_ends_.find(static_cast<int32_t>(condition.value()));
      if (found == process_ends_.end()) return std::nullopt;
      return Deed{found->second, found->first};
    }
    case Kind::kRelease: {
      const auto found = latest_.find(key_of(condition));
      return found != latest_.end() ? std::optional(found->second.deed) : std::nullopt;
    }
    default: return std::nullopt;
  }
}

Deed Wakes::end_by(const PendingCall& call, Condition cause, const CallEnd& end) {
  const std::optional<Deed> made = take(cause, end.bytes);
  if (!end.has_waited()) return end.blocks ? made.value_or(Deed()) : Deed();
  const Wake* wake = wake_of(call, cause, end.real_time);
  const bool is_exact =
      cause.kind() == Kind::kProcessEnd || (wake != nullptr && cause.kind() != Kind::kEvent);
  if (made && is_exact) return *made;
  if (wake == nullptr) return std::max(made.value_or(Deed()), {call.time + cycles_in(end.length)});
  const auto [time, waker] = wake->deed;
  if (cause.kind() != Kind::kLock || time <= call.time) return wake->deed;

  // A thread that has slept is far ahead of one that has computed meanwhile. That the two then meet
  // at a lock must not make the wait much longer than it can have been: the holder can have waited
  // until the end of its last wait, and worked since.
  const uint64_t start = end.real_time - end.length;
  const uint64_t waited = std::max(wake->last_wait.real_time, start) - start;
  const uint64_t longest =
      std::min(cycles_in(end.length), cycles_in(waited) + time - wake->last_wait.time);
  return {time - call.time > 2 * longest ? call.time + longest : time, waker};
}

Deed Wakes::end_of(const PendingCall& call, const CallEnd& end) {
  if (end.ending == Ending::kTimedOut || end.ending == Ending::kInterrupted) {
    const bool may_be_sent = end.ending == Ending::kInterrupted && end.has_waited();
    const Wake* signal = may_be_sent ? signal_for(call, end.real_time) : nullptr;
    return signal != nullptr ? signal->deed : Deed{call.time + cycles_in(end.length)};
  }
  if (call.found.empty()) return end_by(call, call.start.awaits, end);
  // After a wait they have all just come. Without one, the first would have been enough.
  Deed deed{end.has_waited() ? 0 : UINT64_MAX};
  for (const Condition cause : call.found) {
    const Deed one = end_by(call, cause, end);
    deed = end.has_waited() ? std::max(deed, one) : std::min(deed, one);
  }
  return deed;
}

Deed Wakes::finish(const PendingCall& call, const CallEnd& end) {
  const Condition brought = call.start.brings;
  if (brought.kind() == Kind::kBytes) streams_.end_write(brought.value(), call.number, end.bytes);
  if (const auto found = latest_.find(key_of(brought));
      found != latest_.end() && found->second.call == call.number) {
    found->second.last_call = calls_;
  }
  const auto [time, waker] = end_of(call, end);
  // A child is waited for once.
  if (call.start.awaits.kind() == Kind::kChildEnd && end.ending == Ending::kWoken) {
    latest_.erase(key_of(call.start.awaits));
  }
  return {std::max({call.time, call.not_before, time}), waker};
}

uint64_t Wakes::earliest_end_of(const PendingCall& call, uint64_t length) const {
  uint64_t time = call.time + cycles_in(length);
  for (const Wake* wake :
       {wake_of(call, call.start.awaits, real_time_), signal_for(call, real_time_)}) {
    if (wake != nullptr) time = std::min(time, std::max(wake->deed.time, call.time));
  }
  return time;
}

void Wakes::set_real_time(uint64_t now) {
  real_time_ = now;
  if (now - wakes_swept_ >= kLongestWakeUp) {
    wakes_swept_ = now;
    std::erase_if(latest_,
                  [&](const auto& entry) { return entry.second.real_time + kLongestWakeUp < now; });
  }
  if (now - streams_swept_ >= kLongestUnread) {
    streams_swept_ = now;
    streams_.forget_idle();
  }
}

}  // namespace branchline::emulate
