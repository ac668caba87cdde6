// Works, waits for a line on standard input, and works again. The argument is the rounds of each.

#include <stdio.h>
#include <stdlib.h>

static volatile long sum;

__attribute__((noinline)) void before_the_wait(long n) { sum += n % 3 != 0 ? n : 1; }

__attribute__((noinline)) void after_the_wait(long n) { sum -= n % 5 != 0 ? n : 1; }

int main(int argc, char** argv) {
  const long rounds = argc > 1 ? atol(argv[1]) : 1000;
  for (long n = 0; n < rounds; ++n) before_the_wait(n);
  getchar();
  for (long n = 0; n < rounds; ++n) after_the_wait(n);
  return 3;
}
