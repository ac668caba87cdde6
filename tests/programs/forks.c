// Forks from several places, in several ways. Each child calls a function of its own.

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa)) void

static volatile long total;

FUNCTION split(void (*child)(void)) {
  if (fork() == 0) {
    child();
    _exit(0);
  }
  wait(NULL);
}

FUNCTION in_first(void) { ++total; }
FUNCTION in_grandchild(void) { ++total; }
FUNCTION in_raw(void) { ++total; }

FUNCTION in_second(void) {
  split(in_grandchild);
  ++total;
}

FUNCTION first(void) {
  split(in_first);
  ++total;
}

FUNCTION second(void) {
  split(in_second);
  ++total;
}

FUNCTION raw(void) {
  if (syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0) {
    in_raw();
    _exit(0);
  }
  wait(NULL);
}

int main(void) {
  first();
  second();
  raw();
  return 0;
}
