// A library for flight.c to load.

#include <branchline/mark.h>

static volatile int state;

__attribute__((noipa)) static void plugin_setup(void) { state = 1; }
__attribute__((constructor)) static void construct(void) { plugin_setup(); }

void plugin_entry(void) {
  branchline_mark(77);
  state += 2;  // the line
}
