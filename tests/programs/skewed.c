// Its branches go the way that a compiler does not guess, and its functions stand in no useful
// order.

#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noinline))

static volatile long sink;

APART void report(long value) { printf("%ld\n", value); }

APART long leaf(long value) {
  if (value % 16 != 0) return value * 3;
  sink = value;
  return sink / 5;
}

APART void never(long value) {
  fprintf(stderr, "%ld\n", value);
  sink = 0;
}

APART long other_leaf(long value) { return value * 7 % 1001; }

APART long dispatch(long value) {
  switch (value % 5) {
    case 0: return other_leaf(value) + 1;
    case 1: sink = 3; break;
    case 2: sink = value; return 2;
    case 3: return other_leaf(value + 2) * 3;
    case 4: sink += 2; break;
    default: never(value);
  }
  return sink;
}

APART long prepare(const char* text) { return text != NULL ? strtol(text, NULL, 10) + 1 : 2000; }

APART long work(long rounds) {
  long sum = 0;
  for (long i = 0; i < rounds; ++i) {
    if (sum > 1L << 60) never(sum);
    if (i % 50 != 0) {
      sum += leaf(i);
    } else {
      sink = sum;
    }
    if (i % 64 > 61) sum += dispatch(i);
    if (i % 100 > 97) sink = i;
  }
  return sum;
}

int main(int count, char** words) {
  (void)count;
  report(work(prepare(words[1])));
  return 0;
}
