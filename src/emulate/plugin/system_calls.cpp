#include "emulate/plugin/system_calls.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <filesystem>

#include "emulate/plugin/exec.h"
#include "emulate/plugin/known_code.h"
#include "emulate/plugin/log.h"
#include "emulate/plugin/memory.h"
#include "emulate/plugin/registers.h"
#include "emulate/plugin/system_call_numbers.h"
#include "emulate/plugin/vfork.h"
#include "emulate/plugin/visits.h"
#include "emulate/plugin/waiting.h"
#include "perfdata/marks.h"

namespace branchline::emulate::plugin {
namespace {

using enum SystemCall;

const Guest* guest = nullptr;
const Emulator* emulator = nullptr;
const std::string* own_program = nullptr;

// Of the system call in progress.
thread_local Call call;
thread_local int32_t forking_tid;

bool is_vfork() {
  return call.kind == kVfork || (call.kind == kClone && (call.arguments[0] & CLONE_VFORK) != 0);
}

bool makes_process() {
  return call.kind == kFork || is_vfork() ||
         (call.kind == kClone && (call.arguments[0] & CLONE_VM) == 0);
}

AddressRange pages_of(uint64_t start, uint64_t size) {
  constexpr uint64_t kPageSize = 4096;
  return {start, start + (size + kPageSize - 1) / kPageSize * kPageSize};
}

// QEMU ignores this limit, but the next program's stack must have it. A tiny one would break QEMU.
void pass_on_stack_limit(uint64_t resource, uint64_t address) {
  constexpr rlim_t kLeast = 1 << 20;
  if (static_cast<int>(resource) != RLIMIT_STACK) return;
  const auto limit = read_value<rlimit>(address);
  if (limit && limit->rlim_cur >= kLeast) setrlimit(RLIMIT_STACK, &*limit);
}

void switch_marks_on(uint64_t flag) {
  if (is_recording() && read_value<int>(flag) == 0) *reinterpret_cast<int*>(flag) = 1;
}

void prepare_effects() {
  constexpr uint64_t kIgnore = 1;
  if (makes_process()) {
    forking_tid = gettid();
    if (is_vfork()) prepare_vfork(read_register(guest->stack_pointer));
    return;
  }
  switch (call.kind) {
    case kClone: watch_stack_switches(); return send(Notice::kCloning);
    case kSigaction:
      // The handler is the first field. Another thread may get the signal before the call returns.
      if (const uint64_t handler = read_value<uint64_t>(call.arguments[1]).value_or(0);
          handler > kIgnore) {
        watch_handler(handler);
      }
      return;
    case kExecve:
    case kExecveat: share_stack_with_parent(); return follow_exec(call, *emulator, *own_program);
    case kExit:
    case kExitGroup: share_stack_with_parent(); return send_exit(call.kind == kExitGroup);
    default: return;
  }
}

void note_effects(uint64_t result) {
  const auto& given = call.arguments;
  if (makes_process()) return send(Notice::kFork, forking_tid, result);
  switch (call.kind) {
    case kClone:
      return send(Notice::kCloned, result, (given[0] & CLONE_PARENT_SETTID) != 0 ? given[2] : 0);
    case kMmap:
      return note_mapping(pages_of(result, given[1]), given[2], given[3], given[4], given[5]);
    case kMremap: forget_mapping(pages_of(result, given[2])); [[fallthrough]];
    case kMunmap: return forget_mapping(pages_of(given[0], given[1]));
    case kSetrlimit: return pass_on_stack_limit(given[0], given[1]);
    case kPrlimit:
      if (given[0] == 0) pass_on_stack_limit(given[1], given[2]);
      return;
    case kPrctl:
      if (char name[16]; given[0] == PR_SET_NAME && prctl(PR_GET_NAME, name) == 0) {
        send_name(Notice::kRename, name);
      }
      if (given[0] == PR_GET_NAME && given[2] == perfdata::marks::kFlagFollows) {
        switch_marks_on(given[3]);
      }
      return;
    default: return;
  }
}

void on_call(QemuPluginId /*id*/, unsigned /*cpu*/, int64_t number, uint64_t first, uint64_t second,
             uint64_t third, uint64_t fourth, uint64_t fifth, uint64_t sixth, uint64_t, uint64_t) {
  call = {system_call_of(*emulator->architecture, number),
          {first, second, third, fourth, fifth, sixth},
          emulator->architecture,
          number};
  begin_call(call);
  prepare_effects();
}

void on_return(QemuPluginId /*id*/, unsigned /*cpu*/, int64_t /*number*/, int64_t result) {
  const bool is_child = makes_process() && result == 0;
  if (is_child) {
    send_forked(forking_tid);
  } else if (result >= 0) {
    note_effects(result);
  }
  if (makes_process()) finish_vfork(result);
  if (!is_child) end_call(call, result, is_vfork());
}

}  // namespace

void watch_system_calls(QemuPluginId id, const Guest& guest_in_use, Emulator emulator_in_use,
                        const std::string& program) {
  guest = &guest_in_use;
  emulator = new Emulator(std::move(emulator_in_use));
  std::error_code no_working_folder;
  own_program = new std::string(std::filesystem::absolute(program, no_working_folder));
  qemu_plugin_register_vcpu_syscall_cb(id, on_call);
  qemu_plugin_register_vcpu_syscall_ret_cb(id, on_return);
}

}  // namespace branchline::emulate::plugin
