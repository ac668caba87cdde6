#include "emulate/plugin/waiting.h"

#include <linux/futex.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <cerrno>
#include <csignal>
#include <optional>

#include "emulate/plugin/log.h"
#include "emulate/wait.h"
#include "perfdata/clock_reading.h"

namespace branchline::emulate::plugin {
namespace {

using enum SystemCall;
using Kind = Condition::Kind;

// Below this, a call's real time would say more about QEMU and the host than about the call.
constexpr int64_t kLargeTransfer = 128 << 10;

struct Conditions {
  Condition awaits;
  Condition brings;
};

struct Start {
  uint64_t time;
  long waits;
  uint64_t cpu_time;  // only for a large transfer
};
thread_local std::optional<Start> start;

// A thread that the host merely preempts does not count.
long count_waits() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

uint64_t read_cpu_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

Conditions on_descriptor(SystemCall call, int descriptor) {
  constexpr Condition kOutside{Kind::kOutside};
  struct stat status{};
  if (fstat(descriptor, &status) != 0) return {kOutside};
  if (S_ISFIFO(status.st_mode)) {
    const Condition data{Kind::kPipeData, status.st_ino};
    const Condition room{Kind::kPipeRoom, status.st_ino};
    return call == kRead ? Conditions{data, room} : Conditions{room, data};
  }
  // An eventfd and its like have no type.
  if (!S_ISSOCK(status.st_mode) && (status.st_mode & S_IFMT) != 0) return {kOutside};
  const Condition traffic{Kind::kTraffic, status.st_ino};
  return call == kRead ? Conditions{traffic} : Conditions{kOutside, traffic};
}

Conditions on_futex(uint64_t address, int operation, int value) {
  constexpr int kContended = 2;  // in the locks of glibc, Go and Rust
  constexpr unsigned kPidShift = 32;
  const bool is_private = (operation & FUTEX_PRIVATE_FLAG) != 0;
  const uint64_t futex = is_private ? address ^ uint64_t(getpid()) << kPidShift : address;
  switch (const int command = operation & FUTEX_CMD_MASK) {
    case FUTEX_WAIT:
    case FUTEX_WAIT_BITSET:
      // The kernel wakes a joiner, which waits for the thread's ID to be cleared.
      if (!is_private && value > 0 && tgkill(getpid(), value, 0) == 0) {
        return {{Kind::kThreadEnd, static_cast<uint64_t>(value)}};
      }
      return {{command == FUTEX_WAIT && value == kContended ? Kind::kLock : Kind::kFutex, futex}};
    case FUTEX_LOCK_PI: return {{Kind::kLock, futex}};
    case FUTEX_WAIT_REQUEUE_PI: return {{Kind::kFutex, futex}};
    default: return {{}, {Kind::kFutex, futex}};
  }
}

Conditions conditions_of(const Call& call) {
  const auto id = [](int32_t task) { return static_cast<uint32_t>(task); };
  const auto& arguments = call.arguments;
  switch (call.kind) {
    case kRead:
    case kWrite:
    case kClose: return on_descriptor(call.kind, arguments[0]);
    case kPoll: return {{Kind::kTraffic}};
    case kFutex: return on_futex(arguments[0], arguments[1], arguments[2]);
    case kWait4:
    case kWaitid: return {{Kind::kChildEnd, id(getpid())}};
    case kExit: return {{}, {Kind::kThreadEnd, id(gettid())}};
    case kExitGroup: return {{}, {Kind::kChildEnd, id(getppid())}};
    // A process can stop itself.
    case kKill: return {{Kind::kOutside}, {Kind::kSignal, id(arguments[0])}};
    case kTgkill: return {{Kind::kOutside}, {Kind::kSignal, id(arguments[1])}};
    case kSigwait:
    case kOther: return {{Kind::kOutside}};
    default: return {};
  }
}

Ending ending_of(SystemCall call, int64_t result) {
  constexpr int64_t kRestart = -512;  // QEMU will make the call again after the handler
  if (result == -EINTR || result == kRestart || (call == kSigwait && result > 0)) {
    return Ending::kInterrupted;
  }
  const bool found_nothing = result == 0 && (call == kPoll || call == kWait4);
  const bool gave_up = result == -ETIMEDOUT || result == -EAGAIN;
  return found_nothing || gave_up ? Ending::kTimedOut : Ending::kWoken;
}

}  // namespace

void begin_call(const Call& call) {
  start.reset();
  if (!is_recording()) return;
  const auto [awaits, brings] = conditions_of(call);
  send(Notice::kSystemCall, awaits.word(), brings.word(),
       brings ? perfdata::read_monotonic_clock() : 0);
  if (!awaits) return;
  // Only now, since sending may have had to wait.
  const bool may_be_large =
      (call.kind == kRead || call.kind == kWrite) && call.arguments[2] >= kLargeTransfer;
  start = {perfdata::read_monotonic_clock(), count_waits(), may_be_large ? read_cpu_time() : 0};
}

void end_call(const Call& call, int64_t result) {
  CallEnd end{.ending = ending_of(call.kind, result)};
  if (start && count_waits() != start->waits) {
    end.real_time = perfdata::read_monotonic_clock();
    end.length = end.real_time - start->time;
  } else if (start && start->cpu_time != 0 && result >= kLargeTransfer) {
    end = {.ending = Ending::kWorked, .length = read_cpu_time() - start->cpu_time};
  }
  send(Notice::kResume, static_cast<uint64_t>(end.ending), end.length, end.real_time);
}

}  // namespace branchline::emulate::plugin
