// Calls whose counts depend on who called the caller. The first argument chooses a part.

#include <stdlib.h>

#define APART __attribute__((noinline))
#define TWICE(x) x x
// Too much code to inline, unless the call is hot.
#define BULK TWICE(TWICE(TWICE(TWICE(sink = sink * 3 + x;))))

volatile unsigned sink;
volatile int always = 1, hardly = 1000, rounds = 1000;

void leaf(unsigned x) { BULK BULK }

void middle(unsigned x, unsigned every) {
  BULK;
  if (x % every == 0) {
    leaf(x);
  }
  BULK
}

APART void hot_caller(void) {
  for (int i = 0; i < rounds; ++i) {
    middle(i, always);
  }
}

APART void cold_caller(void) {
  for (int i = 0; i < rounds; ++i) {
    middle(i, hardly);
  }
}

APART void tick(void) { ++sink; }

static inline __attribute__((always_inline)) void wrapper(int ticks) {
  if (ticks) {
    tick();
  }
  ++sink;
}

APART void inlines(void) {
  wrapper(always);
  wrapper(!always);
  ++sink;
}

APART void descend(int depth) {
  if (depth != 0) {
    descend(depth - 1);
  }
  ++sink;
}

APART void pong(int depth);

APART void ping(int depth) {
  pong(depth);
  ++sink;
}

APART void pong(int depth) {
  if (depth != 0) {
    ping(depth - 1);
  }
  ++sink;
}

void (*volatile hook)(void) = tick;

APART void jumps(void) { tick(); }

APART void jumps_by_pointer(void) { hook(); }

APART int compare(const void* a, const void* b) {
  tick();
  return *(const int*)a - *(const int*)b;
}

APART void sorts(void) {
  int two[] = {2, 1};
  qsort(two, 2, sizeof two[0], compare);
  ++sink;
}

int (*volatile parse)(const char*) = atoi;

// No row of its calls repeats often, so it has a great many contexts.
APART void branch_out(unsigned path) {
  if (path < 4) {
    tick();
  } else if (path % 4 == 0) {
    branch_out(path / 4);
    sink += 1;
  } else if (path % 4 == 1) {
    branch_out(path / 4);
    sink ^= 2;
  } else if (path % 4 == 2) {
    branch_out(path / 4);
    sink *= 3;
  } else {
    branch_out(path / 4);
    sink |= 4;
  }
  ++sink;
}

APART void never(void) { sink = 7; }

#ifdef LATER
APART void added_later(void) { sink = 8; }
#endif

int main(int argc, char** argv) {
  if (argc > 2) never();
  if (argv[1][0] == 'm') {
    for (unsigned i = 0; i < 20000; ++i) branch_out(i * 2654435761U >> 8);
  }
  hot_caller();
  cold_caller();
  inlines();
  descend(50);
  ping(20);
  if (argv[1][0] == 'a') {
    for (int i = 0; i < rounds; ++i) {
      jumps();
      jumps_by_pointer();
    }
    sorts();
    sink += parse("1");
  }
  return 0;
}
