// Runs in a loop that has no condition, until a timer ends it.

#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

static volatile long turns;

static void check(int signal) {
  (void)signal;
  if (turns > 1000) _exit(0);
}

int main(void) {
  const struct itimerval often = {{0, 1000}, {0, 1000}};
  signal(SIGALRM, check);
  setitimer(ITIMER_REAL, &often, NULL);
  for (;;) ++turns;
}
