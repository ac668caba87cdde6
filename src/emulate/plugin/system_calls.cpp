#include "emulate/plugin/system_calls.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <array>
#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "emulate/plugin/log.h"

namespace branchline::emulate::plugin {
namespace {

const Guest* guest = nullptr;
const Emulator* emulator = nullptr;
const std::string* own_program = nullptr;

// Of the system call in progress.
thread_local std::array<uint64_t, 4> arguments;
thread_local int32_t forking_tid;

// The program's addresses are our own, but it may have passed a bad one.
template <typename T>
T read_value(uint64_t address) {
  T value{};
  const iovec to{&value, sizeof value};
  const iovec from{reinterpret_cast<void*>(address), sizeof value};
  if (process_vm_readv(gettid(), &to, 1, &from, 1, 0) != sizeof value) {
    throw system_error("cannot read the program's memory");
  }
  return value;
}

std::string read_string(uint64_t address) {
  using Piece = std::array<char, 256>;  // aligned, so that it lies within one page
  std::string text;
  for (;;) {
    const size_t skipped = address % sizeof(Piece);
    const auto piece = read_value<Piece>(address - skipped);
    const size_t length = strnlen(&piece[skipped], piece.size() - skipped);
    text.append(&piece[skipped], length);
    if (skipped + length < piece.size()) return text;
    address += length;
  }
}

std::vector<std::string> read_strings(uint64_t list) {
  std::vector<std::string> strings;
  for (; list != 0; list += sizeof(uint64_t)) {
    const auto address = read_value<uint64_t>(list);
    if (address == 0) break;
    strings.push_back(read_string(address));
  }
  return strings;
}

bool changes_user(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && (status.st_mode & (S_ISUID | S_ISGID)) != 0;
}

// QEMU would run the new program natively, so we get there first. If this returns, QEMU makes the
// call itself: it fails as it should, or the program runs untraced and the recorder says so.
void follow_exec() {
  if (!is_recording() || access(emulator->channel.c_str(), R_OK | W_OK) != 0) return;
  try {
    std::string path = read_string(arguments[0]);
    if (path == "/proc/self/exe") path = *own_program;
    const Program program = resolve_program(path, read_strings(arguments[1]));
    if (program.architecture != emulator->architecture || changes_user(program.path)) return;
    exec_emulated(*emulator, program, read_strings(arguments[2]));
  } catch (const Error&) {
    return;
  }
}

// QEMU turns vfork into fork.
bool makes_process(SystemCall call) {
  if (call != SystemCall::kClone) return call == SystemCall::kFork;
  return (arguments[0] & CLONE_VM) == 0 || (arguments[0] & CLONE_VFORK) != 0;
}

void on_call(QemuPluginId /*id*/, unsigned /*cpu*/, int64_t number, uint64_t first, uint64_t second,
             uint64_t third, uint64_t fourth, uint64_t, uint64_t, uint64_t, uint64_t) {
  const auto call = guest->system_call(number);
  arguments = {first, second, third, fourth};
  send(Notice::kSystemCall, call == SystemCall::kExecve ? 1 : 0);
  if (makes_process(call)) forking_tid = gettid();
  if (call == SystemCall::kExecve) follow_exec();
  if (call == SystemCall::kExit) send_exit();
}

void note_effects(SystemCall call, uint64_t result) {
  switch (call) {
    case SystemCall::kMmap:
      forget_code({result, result + arguments[1]});
      if ((arguments[2] & PROT_EXEC) != 0 && (arguments[3] & MAP_ANONYMOUS) == 0) {
        announce_code(Notice::kMapped, result);
      }
      break;
    case SystemCall::kMremap: forget_code({result, result + arguments[2]}); [[fallthrough]];
    case SystemCall::kMunmap: forget_code({arguments[0], arguments[0] + arguments[1]}); break;
    case SystemCall::kSigaction:
      if (arguments[1] == 0) break;
      // The handler is the first field, and QEMU has just read it from there.
      send(Notice::kHandler, arguments[0],
           load<uint64_t>(reinterpret_cast<uint8_t*>(arguments[1])));
      break;
    case SystemCall::kPrctl:
      if (char name[16]; arguments[0] == PR_SET_NAME && prctl(PR_GET_NAME, name) == 0) {
        send_name(Notice::kRename, name);
      }
      break;
    default:
      if (makes_process(call)) send(Notice::kFork, forking_tid, result);
  }
}

void on_return(QemuPluginId /*id*/, unsigned /*cpu*/, int64_t number, int64_t result) {
  constexpr int64_t kRestart = -512;  // a signal came first, and QEMU will make the call again
  const auto call = guest->system_call(number);
  if (makes_process(call) && result == 0) return send_forked(forking_tid);
  if (result >= 0) note_effects(call, result);
  const bool ends_handler = call == SystemCall::kSigreturn && result != kRestart;
  send(ends_handler ? Notice::kSignalReturn : Notice::kResume);
}

}  // namespace

void watch_system_calls(QemuPluginId id, const Guest& guest_in_use, Emulator emulator_in_use,
                        const std::string& program) {
  guest = &guest_in_use;
  emulator = new Emulator(std::move(emulator_in_use));
  own_program = new std::string(std::filesystem::absolute(program));
  qemu_plugin_register_vcpu_syscall_cb(id, on_call);
  qemu_plugin_register_vcpu_syscall_ret_cb(id, on_return);
}

}  // namespace branchline::emulate::plugin
