#include "record/flight/loader_watch.h"

#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "record/existing.h"
#include "record/host.h"

namespace branchline::record {
namespace {

long trace(__ptrace_request request, int32_t thread, uintptr_t data = 0) {
  return ptrace(request, thread, nullptr, data);
}

bool is_from_hook(const siginfo_t& info) {
  return info.si_signo == SIGSTOP && info.si_code == POLL_IN;
}

bool is_stopped_by_hook(int32_t thread) {
  siginfo_t info{};
  return ptrace(PTRACE_GETSIGINFO, thread, nullptr, &info) == 0 && is_from_hook(info);
}

bool has_pending_hook(int32_t thread) {
  siginfo_t info{};
  __ptrace_peeksiginfo_args next{.off = 0, .flags = 0, .nr = 1};
  for (; ptrace(PTRACE_PEEKSIGINFO, thread, &next, &info) == 1; ++next.off) {
    if (is_from_hook(info)) return true;
  }
  return false;
}

// The loader, or else a static program, which has one within.
std::optional<uint64_t> find_hook(int32_t pid, Places& places) {
  const std::vector<CodeMap> maps = read_code_maps(pid);
  const auto is_loader = [](const CodeMap& map) {
    return map.path.substr(map.path.rfind('/') + 1).starts_with("ld-");
  };
  const bool has_loader = std::ranges::any_of(maps, is_loader);
  for (const CodeMap& map : maps) {
    const std::string source = has_loader && !is_loader(map) ? "" : path_of_mapped(pid, map);
    if (source.empty()) continue;
    for (const Places::Place& place : places.in_file(map.path, source)) {
      if (place.offset - map.offset < map.size) return map.start + place.offset - map.offset;
    }
  }
  return std::nullopt;
}

}  // namespace

LoaderWatch::LoaderWatch(Opener& opener) : opener_(opener) {
  std::signal(SIGCHLD, SIG_DFL);  // if it is ignored, nothing tells of a stop
}

bool LoaderWatch::attach(int32_t pid, bool is_running) {
  constexpr uintptr_t kOptions =
      PTRACE_O_TRACEEXEC | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK;
  for (const int32_t thread : list_ids(fmt::format("/proc/{}/task", pid))) {
    if (trace(PTRACE_SEIZE, thread, kOptions) == 0) threads_[thread] = {pid};
  }
  if (is_running) add_hooks(pid);
  return holds(pid);
}

bool LoaderWatch::holds(int32_t pid) const {
  return std::ranges::any_of(threads_, [&](const auto& entry) {
    return entry.second.pid == pid && !entry.second.is_leaving;
  });
}

// Without a hook, a breakpoint is set just after its code was mapped.
void LoaderWatch::add_hooks(int32_t pid) {
  const std::optional<uint64_t> address = find_hook(pid, hook_places_);
  if (!address) return;
  Event event{.name = "the loader's breakpoint", .attr = code_breakpoint(*address)};
  event.attr.exclude_kernel = event.attr.exclude_hv = event.attr.remove_on_exec = 1;
  for (auto& [thread, traced] : threads_) {
    if (traced.pid != pid || traced.hook || traced.is_leaving) continue;
    traced.hook = opener_.open(event, {thread, -1}, -1);
    const f_owner_ex owner{F_OWNER_TID, thread};
    fcntl(traced.hook.get(), F_SETOWN_EX, &owner);
    fcntl(traced.hook.get(), F_SETSIG, SIGSTOP);
    fcntl(traced.hook.get(), F_SETFL, O_ASYNC);
  }
}

void LoaderWatch::remove_hooks(int32_t pid) {
  for (auto& [thread, traced] : threads_) {
    if (traced.pid == pid) traced.hook = Descriptor();
  }
}

// Only a thread that has stopped can be let go.
void LoaderWatch::leave(int32_t pid) {
  remove_hooks(pid);
  for (auto& [thread, traced] : threads_) {
    if (traced.pid != pid || std::exchange(traced.is_leaving, true)) continue;
    trace(PTRACE_INTERRUPT, thread);
  }
}

std::vector<LoaderWatch::Change> LoaderWatch::collect() {
  std::vector<Change> changes;
  for (Change change{}; (change.thread = waitpid(-1, &change.status, WNOHANG | __WALL)) > 0;) {
    changes.push_back(change);
  }
  return changes;
}

void LoaderWatch::resume(const Change& change, const Look& look) {
  const auto [thread, status] = change;
  if (!WIFSTOPPED(status)) {
    threads_.erase(thread);
    return;
  }
  const int event = status >> 16;
  const int signal = WSTOPSIG(status);
  const bool is_new = !threads_.contains(thread);
  const int32_t pid = is_new ? process_of(thread).value_or(thread) : threads_[thread].pid;
  if (event == PTRACE_EVENT_EXEC) {
    // The other threads have gone, and this one has the first one's tid.
    std::erase_if(threads_, [&](const auto& entry) { return entry.second.pid == pid; });
  }
  const bool joins_leavers = is_new && thread != pid && !holds(pid);
  Traced& traced = threads_.try_emplace(thread, Traced{pid}).first->second;
  traced.is_leaving = traced.is_leaving || is_released_ || joins_leavers;

  const bool has_loaded = event == PTRACE_EVENT_EXEC || (event == 0 && is_stopped_by_hook(thread));
  if (!traced.is_leaving && has_loaded && look(pid)) {
    traced.is_leaving = true;
    leave(pid);
  }
  if (!traced.is_leaving && (is_new || has_loaded)) {
    try {
      add_hooks(pid);
    } catch (const Error&) {  // no register is free
      traced.is_leaving = true;
      leave(pid);
    }
  }
  const int passed_on = event == 0 && !has_loaded ? signal : 0;
  // A hook's signal must be taken first, since without us it would stop the program.
  if (traced.is_leaving && !has_pending_hook(thread)) {
    threads_.erase(thread);
    trace(PTRACE_DETACH, thread, passed_on);
  } else if (!traced.is_leaving && event == PTRACE_EVENT_STOP && signal != SIGTRAP) {
    trace(PTRACE_LISTEN, thread);  // job control has stopped it
  } else {
    trace(PTRACE_CONT, thread, passed_on);
  }
}

bool LoaderWatch::release() {
  is_released_ = true;
  for (const auto& [thread, traced] : threads_) {
    if (!traced.is_leaving) leave(traced.pid);
  }
  return !threads_.empty();
}

}  // namespace branchline::record
