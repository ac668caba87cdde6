// Coroutines that the trace can tell apart only late, or not at all. The argument names the case.

#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa)) void

enum { kStack = 1 << 14 };

static volatile long total;
static __thread ucontext_t scheduler;
static __thread ucontext_t* current;

FUNCTION work(void) { ++total; }
FUNCTION only_alpha(void) { ++total; }
FUNCTION only_beta(void) { ++total; }

FUNCTION yield(void) {
  swapcontext(current, &scheduler);
  ++total;
}

FUNCTION resume(ucontext_t* context) {
  swapcontext(&scheduler, current = context);
  ++total;
}

static ucontext_t* spawn(void (*function)(void)) {
  ucontext_t* context = malloc(sizeof *context);
  getcontext(context);
  context->uc_stack = (stack_t){.ss_sp = malloc(kStack), .ss_size = kStack};
  context->uc_link = &scheduler;
  makecontext(context, function, 0);
  return context;
}

// Only a return, `busy` calls after the last yield, tells whose request this is.
static int yields = 1, busy = 1;
FUNCTION request(void) {
  for (int i = 0; i < yields; ++i) {
    yield();
    for (int j = 0; j < busy; ++j) work();
  }
}

FUNCTION alpha(void) {
  for (;;) {
    request();
    only_alpha();
  }
}

FUNCTION beta(void) {
  for (;;) {
    request();
    only_beta();
  }
}

static ucontext_t* pair[2];

// Beta is resumed first, though alpha has waited longer.
static void* take_turns(void* unused) {
  for (int i = 0; i < 6; ++i) resume(pair[i % 3 == 2 ? 0 : 1]);
  return unused;
}

static void* run_own_pair(void* unused) {
  ucontext_t* own[2] = {spawn(alpha), spawn(beta)};
  for (int i = 0; i < 8; ++i) resume(own[i % 2]);
  return unused;
}

static void in_two_threads(void* (*function)(void*)) {
  pthread_t thread;
  function(NULL);
  pthread_create(&thread, NULL, function, NULL);
  pthread_join(thread, NULL);
}

// A switch of our own, which always ends in a jump.
void change(void*** from, void** to);
#ifdef __x86_64__
asm(".type change, @function; change: mov %rsp, (%rdi); mov %rsi, %rsp; pop %rax; jmp *%rax\n"
    ".size change, . - change");
#else
asm(".type change, %function; change: str x30, [sp, -16]!; mov x2, sp; str x2, [x0]; mov sp, x1\n"
    "ldr x2, [sp], 16; br x2; .size change, . - change");
#endif
static void **own_main, **own_other;

FUNCTION own_yield(void) {
  change(&own_other, own_main);
  work();
}

FUNCTION own_coroutine(void) {
  for (;;) own_yield();
}

FUNCTION own_resume(void) {
  change(&own_main, own_other);
  ++total;
}

// As in QEMU: swapcontext starts it, and from then on longjmp switches.
static jmp_buf in_main, in_other;

FUNCTION hop(jmp_buf from, jmp_buf to) {
  if (_setjmp(from) == 0) _longjmp(to, 1);
  ++total;
}

FUNCTION hopper(void) {
  for (;;) {
    hop(in_other, in_main);
    work();
  }
}

// Each level calls setjmp at the same place.
static jmp_buf levels[5];

FUNCTION nest(int level) {
  if (_setjmp(levels[level]) != 0) {
    work();
  } else {
    level == 4 ? _longjmp(levels[1], 1) : nest(level + 1);
  }
  ++total;
}

// No return tells that the jump goes to level 1.
FUNCTION nest_for_good(int level) {
  if (_setjmp(levels[level]) != 0) {
    work();
    exit(0);
  }
  level == 4 ? _longjmp(levels[1], 1) : nest_for_good(level + 1);
  ++total;
}

// Each level jumps to its own setjmp, as only the last returns tell.
FUNCTION recover(int depth) {
  jmp_buf own;
  if (_setjmp(own) == 0) {
    if (depth != 0) recover(depth - 1);
    _longjmp(own, 1);
  }
  work();
  ++total;
}

// The returns tell where the second jump went, but not the first.
FUNCTION jump_twice(int level) {
  static int jumps;
  if (_setjmp(levels[level]) != 0) {
    jumps++ == 0 ? only_alpha() : only_beta();
    if (jumps == 1) _longjmp(levels[1], 1);
  } else {
    level == 4 ? _longjmp(levels[3], 1) : jump_twice(level + 1);
  }
  ++total;
}

// The child ends before any return tells where the jump went.
FUNCTION fork_after_jump(int level) {
  if (_setjmp(levels[level]) == 0) {
    level == 4 ? _longjmp(levels[2], 1) : fork_after_jump(level + 1);
  } else if (fork() == 0) {
    only_alpha();
    _exit(0);
  }
  wait(NULL);
}

// The inner call has the first place too, though it is not its latest.
FUNCTION two_places(int level) {
  static jmp_buf second;
  if (_setjmp(levels[level]) != 0) {
    work();
  } else if (level == 0) {
    two_places(1);
  } else if (_setjmp(second) == 0) {
    _longjmp(levels[1], 1);
  }
  ++total;
}

int main(int count, char** arguments) {
  const char* name = arguments[1];
  const int size = count > 2 ? atoi(arguments[2]) : 0;
  if (strcmp(name, "own") == 0) {
    own_other = (void**)((char*)malloc(kStack) + kStack) - 2;
    *own_other = own_coroutine;
    own_resume();
    own_resume();
    own_resume();
  } else if (strcmp(name, "longjmp") == 0) {
    if (_setjmp(in_main) == 0) resume(spawn(hopper));
    hop(in_main, in_other);
    hop(in_main, in_other);
  } else if (strcmp(name, "nested") == 0) {
    nest(0);
  } else if (strcmp(name, "for-good") == 0) {
    nest_for_good(0);
  } else if (strcmp(name, "recover") == 0) {
    recover(size);
  } else if (strcmp(name, "twice") == 0) {
    jump_twice(0);
    work();
  } else if (strcmp(name, "forks") == 0) {
    fork_after_jump(0);
  } else if (strcmp(name, "two-places") == 0) {
    two_places(0);
  } else if (strcmp(name, "inherited") == 0) {
    resume(pair[1] = spawn(beta));
    if (fork() == 0) {
      resume(spawn(alpha));
      resume(pair[1]);
    }
    wait(NULL);
  } else if (strcmp(name, "pinned") == 0) {
    in_two_threads(run_own_pair);
  } else if (strcmp(name, "alike") == 0) {
    ucontext_t** all = malloc(size * sizeof *all);
    for (int i = 0; i < size; ++i) resume(all[i] = spawn(alpha));
    for (int i = 0; i < size; ++i) resume(all[i]);
  } else {
    if (strcmp(name, "late") == 0) busy = 5000;
    if (strcmp(name, "never") == 0) yields = 2;
    resume(pair[0] = spawn(alpha));
    resume(pair[1] = spawn(beta));
    if (strcmp(name, "never") == 0) resume(pair[0]);
    strcmp(name, "moving") == 0 ? in_two_threads(take_turns) : (void)take_turns(NULL);
  }
  return 0;
}
