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
    {kQuick, 10, 226},   // mprotect
    {kQuick, 12, 214},   // brk
    {kQuick, 14, 135},   // rt_sigprocmask
    {kQuick, 15, 139},   // rt_sigreturn
    {kQuick, 24, 124},   // sched_yield
    {kQuick, 28, 233},   // madvise
    {kQuick, 39, 172},   // getpid
    {kQuick, 96, 169},   // gettimeofday
    {kQuick, 98, 165},   // getrusage
    {kQuick, 102, 174},  // getuid
    {kQuick, 107, 175},  // geteuid
    {kQuick, 110, 173},  // getppid
    {kQuick, 131, 132},  // sigaltstack
    {kQuick, 186, 178},  // gettid
    {kQuick, 201, -1},   // time
    {kQuick, 228, 113},  // clock_gettime
    {kQuick, 309, 168},  // getcpu
    {kMmap, 9, 222},        {kMunmap, 11, 215},    {kMremap, 25, 216},
    {kSigaction, 13, 134},  {kClone, 56, 220},     {kFork, 57, -1},
    {kVfork, 58, -1},       {kExecve, 59, 221},    {kExecveat, 322, 281},
    {kExit, 60, 93},        {kExitGroup, 231, 94}, {kPrctl, 157, 167},
    {kSetrlimit, 160, 164}, {kPrlimit, 302, 261},  {kRead, 0, 63},
    {kRead, 17, 67},                            // pread64
    {kRead, 19, 65},                            // readv
    {kRead, 43, 202},                           // accept
    {kRead, 45, 207},                           // recvfrom
    {kRead, 47, 212},                           // recvmsg
    {kRead, 275, 76},                           // splice
    {kRead, 288, 242},                          // accept4
    {kRead, 299, 243},                          // recvmmsg
    {kWrite, 1, 64},        {kWrite, 18, 68},   // pwrite64
    {kWrite, 20, 66},                           // writev
    {kWrite, 40, 71},                           // sendfile
    {kWrite, 42, 203},                          // connect
    {kWrite, 44, 206},                          // sendto
    {kWrite, 46, 211},                          // sendmsg
    {kWrite, 307, 269},                         // sendmmsg
    {kClose, 3, 57},        {kClose, 48, 210},  // shutdown
    {kPoll, 7, -1},         {kPoll, 23, -1},    // select
    {kPoll, 232, -1},                           // epoll_wait
    {kPoll, 270, 72},                           // pselect6
    {kPoll, 271, 73},                           // ppoll
    {kPoll, 281, 22},                           // epoll_pwait
    {kPoll, 441, 441},                          // epoll_pwait2
    {kFutex, 202, 98},      {kWait4, 61, 260},     {kWaitid, 247, 95},
    {kSigwait, 128, 137},                         // rt_sigtimedwait
    {kKill, 62, 129},       {kKill, 129, 138},    // rt_sigqueueinfo
    {kKill, 200, 130},                            // tkill
    {kTgkill, 234, 131},    {kTgkill, 297, 240},  // rt_tgsigqueueinfo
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
