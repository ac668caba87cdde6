// Crashes three calls deep, in an inlined function. With an argument, it calls a wild pointer.

static int* volatile nowhere;
static void (*volatile wild)(void) = (void (*)(void))0x1234;

static inline __attribute__((always_inline)) void store(int value) {
  *nowhere = value;  // the fault
}

__attribute__((noipa)) int harmless(int value) { return value + 1; }

__attribute__((noipa)) void update(int value, int jumps) {
  value = harmless(value);
  if (jumps) wild();
  store(value);  // its caller
}

int main(int argc, char** argv) {
  for (int i = 0; i < 50; ++i) harmless(i);
  update(0, argv[argc - 1] != argv[0]);
  return 0;
}
