// Leaves functions in every unusual way. At each probe() it prints the case and its own backtrace.

#include <execinfo.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#define FUNCTION extern "C" __attribute__((noipa))
#define NOT_A_TAIL_CALL() asm volatile("")

static const char* label;
static volatile int yes = 1;

// QEMU 7.2 enters x86 signal handlers with the stack misaligned.
#ifdef __x86_64__
extern "C" __attribute__((force_align_arg_pointer)) void probe();
#endif

FUNCTION void probe() {
  static void* frames[4096];
  const int count = backtrace(frames, 4096);
  std::printf("%s", label);
  for (int i = count; i-- > 0;) std::printf(" %p", frames[i]);
  std::printf("\n");
  std::fflush(stdout);
}
#define PROBE() (probe(), ({ NOT_A_TAIL_CALL(); }))

// The jump goes to the outer frame of a recursive function.
static std::jmp_buf place;
FUNCTION void jumper(int depth) {
  if (depth == 1 && setjmp(place) != 0) return PROBE();
  if (depth == 4) {
    PROBE();
    std::longjmp(place, 1);
  }
  if (yes) jumper(depth + 1);
  PROBE();
}
FUNCTION void case_longjmp() {
  jumper(0);
  PROBE();
}

// Every frame of the recursion has a destructor to run, and one in the middle catches.
struct Guard {
  __attribute__((always_inline)) ~Guard() { PROBE(); }
};
FUNCTION void thrower(int depth) {
  Guard guard;
  if (depth == 5) throw 1;
  if (depth != 2) return thrower(depth + 1);
  try {
    thrower(depth + 1);
  } catch (int) {
    PROBE();
    throw;
  }
}
FUNCTION void case_exception() {
  try {
    thrower(0);
  } catch (...) {
    PROBE();
  }
  PROBE();
}

FUNCTION void tail_end() { PROBE(); }
static void (*volatile tail_pointer)() = tail_end;
FUNCTION void tail_indirect() { tail_pointer(); }
FUNCTION void tail_direct() { tail_indirect(); }
FUNCTION void case_tail_call() {
  tail_direct();
  PROBE();
}

// The first call is bound lazily, and the library calls back.
FUNCTION int compare(const void*, const void*) {
  PROBE();
  return 0;
}
FUNCTION void tail_through_plt(int* pair) { std::qsort(pair, 2, sizeof *pair, compare); }
FUNCTION void case_plt() {
  int pair[2] = {};
  std::qsort(pair, 2, sizeof *pair, compare);
  tail_through_plt(pair);
  PROBE();
}

FUNCTION __attribute__((cold)) void rarely() { PROBE(); }
FUNCTION void case_cold() {
  for (int i = 0; i < 2 * yes; ++i) {
    if (yes) {
      rarely();
      rarely();
    }
    PROBE();
  }
}

static sigjmp_buf before_fault;
FUNCTION void inner_handler(int) { PROBE(); }
FUNCTION void outer_handler(int) {
  raise(SIGUSR2);
  PROBE();
}
FUNCTION void fault_handler(int) {
  PROBE();
  siglongjmp(before_fault, 1);
}
FUNCTION void fault() {
  PROBE();
  *reinterpret_cast<volatile int*>(8L * yes) = 0;
}
FUNCTION void case_signal() {
  signal(SIGUSR1, outer_handler);
  signal(SIGUSR2, inner_handler);
  signal(SIGSEGV, fault_handler);
  raise(SIGUSR1);
  PROBE();
  if (sigsetjmp(before_fault, 1) == 0) fault();
  PROBE();
}

// Long enough for timer interrupts, switches and changes of CPU. The loop starts at the function's
// first instruction, so to go on there is not to enter a handler.
FUNCTION void count_down(long count) {
  do {
    NOT_A_TAIL_CALL();
  } while (--count != 0);
}
FUNCTION void spin() {
  count_down(4'000'000);
  for (int i = 0; i < 100; ++i) getppid();
  PROBE();
}
FUNCTION void case_interrupt() {
  spin();
  PROBE();
}

// All three yield through the same code, and not in turn.
static ucontext_t contexts[3];
static int current;
FUNCTION void yield_to(int next) {
  const int previous = current;
  current = next;
  swapcontext(&contexts[previous], &contexts[next]);
  PROBE();
}
FUNCTION void producer() {
  for (int i = 0; i < 2 * yes; ++i) yield_to(2);
  current = 0;
}
FUNCTION void consume(int next) {
  yield_to(next);
  NOT_A_TAIL_CALL();
}
FUNCTION void consumer() {
  while (yes) {
    consume(0);
    consume(1);
  }
}
FUNCTION void case_coroutine() {
  static char stacks[3][1 << 16];
  for (int i = 1; i < 3; ++i) {
    getcontext(&contexts[i]);
    contexts[i].uc_stack = {stacks[i], 0, sizeof stacks[i]};
    contexts[i].uc_link = &contexts[0];
    makecontext(&contexts[i], i == 1 ? producer : consumer, 0);
  }
  for (int next : (int[]){1, 2, 2}) yield_to(next);
  PROBE();
}

FUNCTION void descend(int depth) {
  if (depth != 0) descend(depth - 1);
  if (depth % 500 == 0) PROBE();
}
FUNCTION void case_recursion() {
  descend(1000);
  PROBE();
}

FUNCTION void case_fork() {
  if (fork() == 0) {
    PROBE();
    _exit(0);
  }
  wait(nullptr);
}

int main() {
#define RUN(name) label = #name, case_##name()
  RUN(longjmp);
  RUN(exception);
  RUN(tail_call);
  RUN(plt);
  RUN(cold);
  RUN(signal);
  RUN(interrupt);
  RUN(coroutine);
  RUN(recursion);
  RUN(fork);
  NOT_A_TAIL_CALL();
}
