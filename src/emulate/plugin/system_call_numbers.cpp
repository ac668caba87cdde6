#include "emulate/plugin/system_call_numbers.h"

#include <utility>

namespace branchline::emulate::plugin {
namespace {

using enum SystemCall;

struct Numbers {
  SystemCall call;
  int x86;
  int aarch64;  // -1 if it has none
};

constexpr Numbers kNumbers[] = {
    {kQuick, 10, 226},           // mprotect
    {kQuick, 12, 214},           // brk
    {kQuick, 14, 135},           // rt_sigprocmask
    {kQuick, 15, 139},           // rt_sigreturn
    {kQuick, 24, 124},           // sched_yield
    {kQuick, 28, 233},           // madvise
    {kQuick, 39, 172},           // getpid
    {kQuick, 96, 169},           // gettimeofday
    {kQuick, 98, 165},           // getrusage
    {kQuick, 102, 174},          // getuid
    {kQuick, 107, 175},          // geteuid
    {kQuick, 110, 173},          // getppid
    {kQuick, 131, 132},          // sigaltstack
    {kQuick, 186, 178},          // gettid
    {kQuick, 201, -1},           // time
    {kQuick, 228, 113},          // clock_gettime
    {kQuick, 309, 168},          // getcpu
    {kMmap, 9, 222},             // mmap
    {kMunmap, 11, 215},          // munmap
    {kMremap, 25, 216},          // mremap
    {kSigaction, 13, 134},       // rt_sigaction
    {kClone, 56, 220},           // clone
    {kFork, 57, -1},             // fork
    {kVfork, 58, -1},            // vfork
    {kExecve, 59, 221},          // execve
    {kExecveat, 322, 281},       // execveat
    {kExit, 60, 93},             // exit
    {kExitGroup, 231, 94},       // exit_group
    {kPrctl, 157, 167},          // prctl
    {kSetrlimit, 160, 164},      // setrlimit
    {kPrlimit, 302, 261},        // prlimit64
    {kSocketPair, 53, 199},      // socketpair
    {kEpollControl, 233, 21},    // epoll_ctl
    {kRead, 0, 63},              // read
    {kRead, 17, 67},             // pread64
    {kRead, 19, 65},             // readv
    {kRead, 275, 76},            // splice
    {kReceiveFrom, 45, 207},     // recvfrom
    {kReceiveMessage, 47, 212},  // recvmsg
    {kAccept, 43, 202},          // accept
    {kAccept, 288, 242},         // accept4
    {kAccept, 299, 243},         // recvmmsg, whose result is no count of bytes either
    {kWrite, 1, 64},             // write
    {kWrite, 18, 68},            // pwrite64
    {kWrite, 20, 66},            // writev
    {kWrite, 40, 71},            // sendfile
    {kSendTo, 44, 206},          // sendto
    {kSendMessage, 46, 211},     // sendmsg
    {kSendMessage, 307, 269},    // sendmmsg
    {kConnect, 42, 203},         // connect
    {kClose, 3, 57},             // close
    {kClose, 48, 210},           // shutdown
    {kPoll, 7, -1},              // poll
    {kPpoll, 271, 73},           // ppoll
    {kSelect, 23, -1},           // select
    {kSelect, 270, 72},          // pselect6
    {kEpollWait, 232, -1},       // epoll_wait
    {kEpollWait, 281, 22},       // epoll_pwait
    {kEpollWait2, 441, 441},     // epoll_pwait2
    {kFutex, 202, 98},           // futex
    {kWait4, 61, 260},           // wait4
    {kWaitid, 247, 95},          // waitid
    {kSigwait, 128, 137},        // rt_sigtimedwait
    {kKill, 62, 129},            // kill
    {kKill, 129, 138},           // rt_sigqueueinfo
    {kKill, 200, 130},           // tkill
    {kTgkill, 234, 131},         // tgkill
    {kTgkill, 297, 240},         // rt_tgsigqueueinfo
};

using Table = std::array<SystemCall, 512>;

constexpr Table table_of(int Numbers::* number) {
  Table table{};
  for (const Numbers& entry : kNumbers) {
    if (entry.*number >= 0) table[entry.*number] = entry.call;
  }
  return table;
}

}  // namespace

SystemCall system_call_of(const Architecture& architecture, int64_t number) {
  static constexpr Table kOfX86 = table_of(&Numbers::x86);
  static constexpr Table kOfAArch64 = table_of(&Numbers::aarch64);
  const Table& table = &architecture == &kX86 ? kOfX86 : kOfAArch64;
  return number >= 0 && std::cmp_less(number, table.size()) ? table[number] : kOther;
}

}  // namespace branchline::emulate::plugin
