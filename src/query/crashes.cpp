#include "query/crashes.h"

#include <algorithm>
#include <csignal>
#include <map>

#include "query/calls/clock.h"
#include "query/code/source_files.h"
#include "query/kernel_events.h"

namespace branchline::query {
namespace {

using namespace calls;
using Threads = std::vector<const Thread*>;  // of one process

// Any other signal comes from outside, to whichever thread.
bool is_own_doing(int signal) {
  return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
         signal == SIGTRAP || signal == SIGABRT || signal == SIGSYS;
}

// A fault looks like an interrupt, and the kernel then interrupts the other threads to end them.
const Thread* first_interrupted(const Threads& threads) {
  const auto rank = [](const Thread* thread) {
    return std::pair(thread->absence.was_preempted, thread->absence.start);
  };
  const Thread* first = nullptr;
  for (const Thread* thread : threads) {
    if (thread->absence.away != Away::kInterrupt) continue;
    if (first == nullptr || rank(thread) < rank(first)) first = thread;
  }
  return first;
}

const Thread* likely_culprit(const Threads& threads, int signal, Clock clock) {
  for (const Thread* thread : threads) {
    const auto aborts = [](const Frame& frame) { return frame.function->bare_name == "abort"; };
    if (signal == SIGABRT && std::ranges::any_of(thread->stack.frames, aborts)) return thread;
  }
  if (threads.size() == 1) return threads[0];
  return signal != SIGABRT && clock != Clock::kNone ? first_interrupted(threads) : nullptr;
}

// Whether the process was gone soon after an interrupt, though no thread can have asked for that.
bool seems_killed(const Threads& threads) {
  constexpr uint64_t kSoon = 50'000'000;
  const auto was_ended = [](const Thread* thread) {
    const Absence& absence = thread->absence;
    return thread->exited_at != 0 &&
           (absence.away == Away::kInterrupt ||
            (absence.call.is_known() && absence.call.name() != "exit_group"));
  };
  const Thread* first = first_interrupted(threads);
  return first != nullptr && std::ranges::all_of(threads, was_ended) &&
         first->exited_at - first->absence.start < kSoon;
}

void locate(Crash& crash, Session& session, Functions& functions) {
  constexpr uint32_t kLinesAround = 2;
  constexpr size_t kMostFrames = 64;
  const Thread& thread = *crash.thread;
  // CoreSight's trace ends at the instruction before.
  const bool has_faulted = thread.absence.away == Away::kInterrupt;
  crash.address = has_faulted ? thread.absence.resumes_at : thread.address;
  const std::vector<FinalFrame> frames = final_stack(thread, crash.address, functions, true);
  crash.place = frames.front();
  code::SourceFiles files(session);
  for (const FinalFrame& frame : std::span(frames).first(std::min(frames.size(), kMostFrames))) {
    if (frame.line == 0 || !files.line(frame.file, frame.line)) continue;
    crash.source_frame = frame;
    crash.is_source_newer = files.is_newer(frame.file);
    const uint32_t first = frame.line - std::min(kLinesAround, frame.line - 1);
    for (uint32_t number = first; number <= frame.line + kLinesAround; ++number) {
      if (const auto text = files.line(frame.file, number)) {
        crash.source.push_back({number, std::string(*text)});
      }
    }
    return;
  }
}

}  // namespace

std::vector<Crash> find_crashes(Session& session, Functions& functions,
                                std::span<const Thread* const> threads) {
  const Filter& filter = session.options().filter;
  const Clock clock = clock_of(session.source());
  const bool has_all_threads = filter.tids.empty() && filter.comms.empty() && filter.cpus.empty();
  std::map<int32_t, Threads> processes;
  for (const Thread* thread : threads) processes[thread->who.pid].push_back(thread);
  const std::vector<Death> deaths = deaths_in(session);

  std::vector<Crash> crashes;
  for (const auto& [pid, own] : processes) {
    const auto death = std::ranges::find(deaths, pid, &Death::pid);
    const bool is_stored = death != deaths.end();
    // The emulator stores every death, and makes up the ends of processes that outlive it.
    const bool may_infer = clock == Clock::kReal && has_all_threads;
    const bool has_crashed = is_stored || (may_infer && seems_killed(own));
    if (!has_crashed) continue;
    const auto with_tid = [&own = own](int32_t tid) {
      const auto found =
          std::ranges::find(own, tid, [](const Thread* thread) { return thread->who.tid; });
      return found != own.end() ? *found : nullptr;
    };
    const Thread* const leader = with_tid(pid);
    const bool is_in_window = is_stored && death->time != 0
                                  ? filter.keeps_time(death->time)
                                  : leader != nullptr && leader->exited_at != 0;
    if (!filter.times.empty() && !is_in_window) continue;
    Crash& crash = crashes.emplace_back(Crash{pid, (leader != nullptr ? leader : own[0])->who.comm,
                                              is_stored ? death->signal : 0, !is_stored});
    if (crash.signal != 0 && !is_own_doing(crash.signal)) continue;
    if (is_stored && death->tid > 0) {
      crash.thread = with_tid(death->tid);
    } else if (has_all_threads) {
      crash.thread = likely_culprit(own, crash.signal, clock);
      crash.is_thread_inferred = own.size() > 1;
    }
    if (crash.thread != nullptr) locate(crash, session, functions);
  }
  std::ranges::stable_partition(crashes, [](const Crash& one) { return one.thread != nullptr; });
  return crashes;
}

}  // namespace branchline::query
