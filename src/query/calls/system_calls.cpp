#include "query/calls/system_calls.h"

#include <elf.h>

#include <string_view>

#include "base/text.h"
#include "symbols/image.h"
#include "trace/batch.h"

namespace branchline::query::calls {
namespace {

constexpr uint32_t kNoNumber = ~uint32_t{0};

struct Numbers {
  std::string_view name;
  uint32_t x86;
  uint32_t aarch64;
};

// Those in which a thread commonly waits or ends.
constexpr Numbers kCalls[] = {
    {"read", 0, 63},
    {"write", 1, 64},
    {"open", 2, kNoNumber},
    {"close", 3, 57},
    {"poll", 7, kNoNumber},
    {"mmap", 9, 222},
    {"mprotect", 10, 226},
    {"munmap", 11, 215},
    {"rt_sigreturn", 15, 139},
    {"ioctl", 16, 29},
    {"pread64", 17, 67},
    {"pwrite64", 18, 68},
    {"readv", 19, 65},
    {"writev", 20, 66},
    {"select", 23, kNoNumber},
    {"sched_yield", 24, 124},
    {"msync", 26, 227},
    {"madvise", 28, 233},
    {"pause", 34, kNoNumber},
    {"nanosleep", 35, 101},
    {"sendfile", 40, 71},
    {"connect", 42, 203},
    {"accept", 43, 202},
    {"sendto", 44, 206},
    {"recvfrom", 45, 207},
    {"sendmsg", 46, 211},
    {"recvmsg", 47, 212},
    {"clone", 56, 220},
    {"vfork", 58, kNoNumber},
    {"execve", 59, 221},
    {"exit", 60, 93},
    {"wait4", 61, 260},
    {"kill", 62, 129},
    {"semop", 65, 193},
    {"msgsnd", 69, 189},
    {"msgrcv", 70, 188},
    {"fcntl", 72, 25},
    {"flock", 73, 32},
    {"fsync", 74, 82},
    {"fdatasync", 75, 83},
    {"ftruncate", 77, 46},
    {"rt_sigtimedwait", 128, 137},
    {"rt_sigsuspend", 130, 133},
    {"sync", 162, 81},
    {"futex", 202, 98},
    {"io_getevents", 208, 4},
    {"getdents64", 217, 61},
    {"restart_syscall", 219, 128},
    {"semtimedop", 220, 192},
    {"clock_nanosleep", 230, 115},
    {"exit_group", 231, 94},
    {"epoll_wait", 232, kNoNumber},
    {"tgkill", 234, 131},
    {"mq_timedsend", 242, 182},
    {"mq_timedreceive", 243, 183},
    {"waitid", 247, 95},
    {"openat", 257, 56},
    {"newfstatat", 262, 79},
    {"unlinkat", 263, 35},
    {"renameat", 264, 38},
    {"pselect6", 270, 72},
    {"ppoll", 271, 73},
    {"splice", 275, 76},
    {"epoll_pwait", 281, 22},
    {"fallocate", 285, 47},
    {"accept4", 288, 242},
    {"preadv", 295, 69},
    {"pwritev", 296, 70},
    {"recvmmsg", 299, 243},
    {"sendmmsg", 307, 269},
    {"getrandom", 318, 278},
    {"execveat", 322, 281},
    {"membarrier", 324, 283},
    {"preadv2", 327, 286},
    {"pwritev2", 328, 287},
    {"statx", 332, 291},
    {"io_uring_enter", 426, 426},
    {"clone3", 435, 435},
    {"epoll_pwait2", 441, 441},
    {"futex_waitv", 449, 449},
};

std::string_view listed_name(SystemCall call) {
  for (const auto& [name, x86, aarch64] : kCalls) {
    const uint32_t number = call.machine == EM_X86_64    ? x86
                            : call.machine == EM_AARCH64 ? aarch64
                                                         : kNoNumber;
    if (number == call.number && number != kNoNumber) return name;
  }
  return {};
}

SystemCall loaded_on_x86(Bytes instruction) {
  const std::string_view code = as_text(instruction);
  if (code == "\x31\xc0") return {EM_X86_64, 0};  // xor %eax, %eax
  const bool moves = (code.size() == 5 && code.starts_with('\xb8')) ||
                     (code.size() == 7 && code.starts_with("\x48\xc7\xc0"));
  return moves ? SystemCall{EM_X86_64, load<uint32_t>(instruction.last(4).data())} : SystemCall{};
}

SystemCall loaded_on_aarch64(Bytes instruction) {
  const uint32_t word = instruction.size() == 4 ? load<uint32_t>(instruction.data()) : 0;
  const bool moves = (word & 0x7fe0001f) == 0x52800008;  // movz w8 or x8
  return moves ? SystemCall{EM_AARCH64, word >> 5 & 0xffff} : SystemCall{};
}

}  // namespace

std::string SystemCall::name() const {
  if (!is_known()) return "unknown";
  const std::string_view listed = listed_name(*this);
  return listed.empty() ? fmt::format("syscall {}", number) : std::string(listed);
}

bool SystemCall::never_returns() const { return listed_name(*this).starts_with("exit"); }

SystemCall system_call_of(const trace::Step& step) {
  if (step.instruction().empty() || step.last == 0) return {};
  const Bytes before = step.block->instruction(step.last - 1);
  const uint16_t machine = step.block->image().machine();
  if (machine == EM_AARCH64) return loaded_on_aarch64(before);
  // `int $0x80` has other numbers.
  const bool is_native = machine == EM_X86_64 && as_text(step.instruction()) == "\x0f\x05";
  return is_native ? loaded_on_x86(before) : SystemCall{};
}

}  // namespace branchline::query::calls
