// Has hot and cold code, an inlined call, a call through a pointer, and a function that never runs.

#include <stdio.h>
#include <stdlib.h>

static inline __attribute__((always_inline)) unsigned scramble(unsigned value) {
  if (value % 16 == 0) {
    value += 7;
  }
  return value * 2654435761u;
}

__attribute__((noinline)) unsigned rare(unsigned value) {
  printf("rare %u\n", value);
  return value + 1;
}

__attribute__((noinline)) unsigned never(unsigned value) {
  puts("never");
  return value - 1;
}

__attribute__((noinline)) unsigned common(unsigned value) {
  unsigned sum = 0;
  for (unsigned i = 0; i < value % 8; ++i) {
    sum ^= scramble(sum + i);
  }
  return sum;
}

unsigned (*volatile usual)(unsigned) = common;

int main(int argc, char** argv) {
  const unsigned rounds = argc > 1 ? atoi(argv[1]) : 1000;
  unsigned sum = 0;
  for (unsigned i = 0; i < rounds; ++i) {
    if (i % 500 == 499) {
      sum += rare(i);
    } else if (argc > 5) {
      sum += never(i);
    } else {
      sum += usual(i);
    }
  }
  printf("%u\n", sum);
  exit(0);
}
