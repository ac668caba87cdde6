// Timer signals at arbitrary places, a fault that is repaired, and one that is left by longjmp.
// Prints how often step() and on_alarm() ran.

#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/time.h>

static volatile int alarms;
static volatile long steps;
static volatile char* page;
static sigjmp_buf escape;

void on_alarm(int signal) { ++alarms; }
void on_fault(int signal) { mprotect((void*)page, 4096, PROT_READ | PROT_WRITE); }
void on_division(int signal) { siglongjmp(escape, 1); }

__attribute__((noinline)) void step(void) { ++steps; }

static void set_timer(long microseconds) {
  setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

int main(void) {
  signal(SIGALRM, on_alarm);
  signal(SIGSEGV, on_fault);
  signal(SIGFPE, on_division);

  page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  page[1] = page[0] + 1;
  if (sigsetjmp(escape, 1) == 0) page[2] = page[1] / page[0];

  void (*volatile indirect)(void) = step;
  set_timer(50);
  while (alarms < 40) steps % 3 != 0 ? step() : indirect();
  set_timer(0);
  printf("%ld %d\n", steps, alarms);
}
