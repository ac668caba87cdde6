// Random calls, returns and longjmps in a recursion. Each probe's name gives the true stack's
// depth.

#include <setjmp.h>
#include <stdlib.h>

#define FUNCTION __attribute__((noipa)) void

enum { kDeepest = 6 };

static volatile long total;
static jmp_buf levels[kDeepest];
static unsigned state, steps;

FUNCTION depth_1(void) { ++total; }
FUNCTION depth_2(void) { ++total; }
FUNCTION depth_3(void) { ++total; }
FUNCTION depth_4(void) { ++total; }
FUNCTION depth_5(void) { ++total; }
FUNCTION depth_6(void) { ++total; }
static void (*const probes[])(void) = {depth_1, depth_2, depth_3, depth_4, depth_5, depth_6};

static unsigned choose(unsigned count) {
  return ((state = state * 1103515245 + 12345) >> 16) % count;
}

FUNCTION nest(int level) {
  _setjmp(levels[level]);
  for (;;) {
    if (--steps == 0) exit(0);
    probes[level]();
    const unsigned choice = choose(16);
    if (choice == 0) _longjmp(levels[choose(level + 1)], 1);
    if (choice == 1) _longjmp(levels[level], 1);
    if (choice > 8) return;
    if (level + 1 == kDeepest) continue;
    if (choice > 4) {
      nest(level + 1);
      ++total;
    } else {
      nest(level + 1);
      --total;
    }
  }
}

int main(int count, char** arguments) {
  state = atoi(arguments[1]);
  for (steps = 20000;;) nest(0);
}
