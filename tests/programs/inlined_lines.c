// A loop that is made of two inlined functions.

volatile int sink;

static inline __attribute__((always_inline)) void inner(int number) {
  sink += number;
  sink ^= 3;
}

static inline __attribute__((always_inline)) void outer(int number) {
  inner(number);
  sink = 2;
}

__attribute__((noipa)) void work(void) {
  for (int number = 0; number < 500; ++number) outer(number);
}

int main(void) {
  for (int lap = 0; lap < 4; ++lap) work();
}
