// Timer signals, whose handler notes where each one came and then sends the thread on a detour, as
// Go's does. Prints how often step() ran, and the addresses. Build it without PIE.

#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <ucontext.h>

enum { kSignals = 30 };

static volatile long steps;
static volatile int count;
static volatile int on_detour;
static unsigned long places[kSignals];
static unsigned long resume;

// Its fault brings the thread back. It changes no register.
void detour(void);
#ifdef __x86_64__
asm(".text; detour: nop; ud2");
#else
asm(".text; detour: nop; udf 0");
#endif

static unsigned long* address_in(void* context) {
#ifdef __x86_64__
  return (unsigned long*)&((ucontext_t*)context)->uc_mcontext.gregs[REG_RIP];
#else
  return (unsigned long*)&((ucontext_t*)context)->uc_mcontext.pc;
#endif
}

void on_alarm(int signal, siginfo_t* info, void* context) {
  if (signal == 0 || count == kSignals || on_detour) return;
  resume = places[count++] = *address_in(context);
  on_detour = 1;
  *address_in(context) = (unsigned long)detour;
}

void on_fault(int signal, siginfo_t* info, void* context) {
  *address_in(context) = resume;
  on_detour = 0;
}

__attribute__((noipa)) void step(void) { ++steps; }

int main(void) {
  struct sigaction action = {.sa_sigaction = on_alarm, .sa_flags = SA_SIGINFO};
  sigfillset(&action.sa_mask);
  sigaction(SIGALRM, &action, NULL);
  action.sa_sigaction = on_fault;
  sigaction(SIGILL, &action, NULL);
  on_alarm(0, NULL, NULL);

  void (*volatile indirect)(void) = step;
  void (*volatile handler)(int, siginfo_t*, void*) = on_alarm;
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
  while (count < kSignals) {
    steps % 3 != 0 ? step() : indirect();
    if (steps % 4096 == 0) handler(0, NULL, NULL);
  }
  setitimer(ITIMER_REAL, &(struct itimerval){}, NULL);
  printf("%ld\n", steps);
  for (int i = 0; i < kSignals; ++i) printf("%lx\n", places[i]);
}
