// Every kind of branch, with calls nested deeper than the hardware's return stack, and a longjmp.
// The argument is the number of rounds.

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#define KEEP __attribute__((noinline))

static jmp_buf escape;

KEEP int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

KEEP int descend(int depth, int jump_out) {
  if (depth > 0) return descend(depth - 1, jump_out) * 3 % 1000 + 1;
  if (jump_out) longjmp(escape, 1);
  return 0;
}

KEEP int compare(const void* a, const void* b) { return *(const int*)a - *(const int*)b; }

KEEP int median(int seed) {
  int values[100];
  for (int i = 0; i < 100; ++i) values[i] = seed = (seed * 75 + 74) % 65537;
  qsort(values, 100, sizeof values[0], compare);
  return values[50];
}

int main(int argc, char** argv) {
  const int rounds = argc > 1 ? atoi(argv[1]) : 5;
  volatile long sum = 0;
  for (volatile int round = 0; round < rounds; ++round) {
    sum += fibonacci(12) + descend(100, 0) + median(round);
    if (setjmp(escape) == 0) descend(5, 1);
  }
  printf("%ld\n", sum);
}
