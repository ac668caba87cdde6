// Each kind of indirect branch, for compilers to turn into thunks.

#include <signal.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline)) void

static volatile long total;

FUNCTION leaf(void) { ++total; }
FUNCTION empty(void) { asm volatile(""); }
void (*pointer)(void) = leaf;

FUNCTION tail(void (*function)(void)) { function(); }

FUNCTION recurse(int depth);
void (*volatile again)(int) = recurse;
FUNCTION recurse(int depth) {
  if (depth != 0) again(depth - 1);
  ++total;
}

FUNCTION interpret(const volatile char* code) {
  static void* const labels[] = {&&stop, &&step};
  goto* labels[(int)*code++];
step:
  leaf();
  goto* labels[(int)*code++];
stop:
  ++total;
}

FUNCTION handler(int number) { total += number; }

FUNCTION ask(void) {
  pointer();
  tail(pointer);
  empty();
  recurse(2);
  static volatile char code[] = {1, 1, 0};
  interpret(code);
  raise(SIGUSR1);
  total += getppid();
}

int main(void) {
  signal(SIGUSR1, handler);
  for (int i = 0; i < 5; ++i) ask();
  return 0;
}
