#include "emulate/plugin/waiting.h"

#include <linux/futex.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <optional>

#include "emulate/plugin/descriptors.h"
#include "emulate/plugin/log.h"
#include "emulate/plugin/memory.h"
#include "emulate/plugin/polling.h"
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
  Condition awaits;
  bool may_poll_long;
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

bool reads(const Call& call) { return call.kind >= kRead && call.kind <= kAccept; }
bool writes(const Call& call) { return call.kind >= kWrite && call.kind <= kConnect; }

Endpoint endpoint_for(const Call& call) {
  const auto& given = call.arguments;
  const int descriptor = given[0];
  switch (call.kind) {
    case kConnect:
      if (takes_datagrams(descriptor)) return {};
      return endpoint_of(descriptor, given[1], static_cast<socklen_t>(given[2]));
    case kSendTo: return endpoint_of(descriptor, given[4], static_cast<socklen_t>(given[5]));
    case kSendMessage: {
      const auto header = read_value<msghdr>(given[1]).value_or(msghdr{});
      return endpoint_of(descriptor, reinterpret_cast<uintptr_t>(header.msg_name),
                         header.msg_namelen);
    }
    default: return endpoint_of(descriptor);
  }
}

Conditions on_descriptor(const Call& call) {
  const auto [in, out] = endpoint_for(call);
  if (reads(call) && in) return {in, {Kind::kRoom, in.value()}};
  if (writes(call) && out) return {{Kind::kRoom, out.value()}, out};
  if (call.kind == kClose && out) return {Kind::kOutside, {Kind::kClosed, out.value()}};
  if (call.kind == kClose && in) return {Kind::kOutside, {Kind::kRoom, in.value()}};
  return {Kind::kOutside};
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
  if (reads(call) || writes(call) || call.kind == kClose) return on_descriptor(call);
  if (polls(call)) return {{Kind::kAnyStream}};
  const auto& arguments = call.arguments;
  switch (call.kind) {
    case kFutex: return on_futex(arguments[0], arguments[1], arguments[2]);
    case kWait4:
    case kWaitid: return {{Kind::kChildEnd, id_of(getpid())}};
    case kExit: return {{}, {Kind::kThreadEnd, id_of(gettid())}};
    case kExitGroup: return {{}, {Kind::kChildEnd, id_of(getppid())}};
    case kExecve:
    case kExecveat: return {{}, {Kind::kRelease, id_of(getpid())}};
    // A process can stop itself.
    case kKill: return {{Kind::kOutside}, {Kind::kSignal, id_of(arguments[0])}};
    case kTgkill: return {{Kind::kOutside}, {Kind::kSignal, id_of(arguments[1])}};
    case kSigwait:
    case kOther: return {{Kind::kOutside}};
    default: return {};
  }
}

Ending ending_of(const Call& call, int64_t result) {
  constexpr int64_t kRestart = -512;  // QEMU will make the call again after the handler
  if (result == -EINTR || result == kRestart || (call.kind == kSigwait && result > 0)) {
    return Ending::kInterrupted;
  }
  const bool found_nothing = result == 0 && (polls(call) || call.kind == kWait4);
  const bool gave_up = result == -ETIMEDOUT || result == -EAGAIN;
  return found_nothing || gave_up ? Ending::kTimedOut : Ending::kWoken;
}

// Each of these tells the recorder what the call has returned, and completes `end`.

void describe_read(const Call& call, int64_t result, CallEnd& end) {
  const uint64_t flags = call.kind == kReceiveFrom      ? call.arguments[3]
                         : call.kind == kReceiveMessage ? call.arguments[2]
                                                        : 0;
  if (call.kind != kAccept && (flags & MSG_PEEK) == 0) end.bytes = result;
  if (start->awaits.kind() == Kind::kOutside) return;
  end.blocks = (flags & MSG_DONTWAIT) == 0 && blocks(call.arguments[0]);
  if (result == 0 && call.kind != kAccept)
    send(Notice::kFound, Condition(Kind::kClosed, start->awaits.value()).word());
}

void describe_wait(const Call& call, int64_t result, CallEnd& end) {
  const auto& given = call.arguments;
  const pid_t child =
      call.kind == kWait4 ? result : read_value<siginfo_t>(given[2]).value_or(siginfo_t{}).si_pid;
  if (child == 0) return;
  end.blocks = (given[call.kind == kWait4 ? 2 : 3] & WNOHANG) == 0;
  send(Notice::kFound, Condition(Kind::kProcessEnd, id_of(child)).word());
}

void describe_result(const Call& call, int64_t result, CallEnd& end) {
  if (reads(call)) describe_read(call, result, end);
  if (writes(call)) end.bytes = result;
  if (call.kind == kWait4 || call.kind == kWaitid) describe_wait(call, result, end);
  end.blocks = end.blocks || start->may_poll_long;
  if (polls(call) && result > 0 && (end.blocks || end.has_waited())) send_ready(call, result);
}

}  // namespace

void begin_call(const Call& call) {
  start.reset();
  if (!is_recording()) return;
  const auto [awaits, brings] = conditions_of(call);
  send(Notice::kSystemCall, awaits.word(), brings.word(),
       brings ? perfdata::read_monotonic_clock() : 0);
  send(Notice::kCallNumber, call.number, call.architecture->elf_machine);
  const bool is_exec = call.kind == kExecve || call.kind == kExecveat;
  if (is_exec || call.kind == kExitGroup) send_closings(is_exec);
  if (!awaits) return;
  const bool may_poll_long = polls(call) && may_wait(call);
  const bool may_be_large = (reads(call) || writes(call)) && call.arguments[2] >= kLargeTransfer;
  // Only now, since sending may have had to wait.
  start = {perfdata::read_monotonic_clock(), count_waits(), may_be_large ? read_cpu_time() : 0,
           awaits, may_poll_long};
}

void end_call(const Call& call, int64_t result, bool is_vfork) {
  if (!is_recording()) return;
  CallEnd end{.ending = ending_of(call, result)};
  if (start && count_waits() != start->waits) {
    end.real_time = perfdata::read_monotonic_clock();
    end.length = end.real_time - start->time;
  } else if (start && start->cpu_time != 0 && result >= kLargeTransfer) {
    end = {.ending = Ending::kWorked, .length = read_cpu_time() - start->cpu_time};
  }
  if (start && result >= 0) describe_result(call, result, end);
  if (call.kind == kSocketPair && result == 0) note_socket_pair(call.arguments[3]);
  if (call.kind == kEpollControl && result == 0) note_interest(call);
  if (is_vfork && result > 0) {
    end.blocks = true;
    send(Notice::kFound, Condition(Kind::kRelease, result).word());
  }
  send(Notice::kResume, end.first_word(), end.length, end.real_time);
}

}  // namespace branchline::emulate::plugin
