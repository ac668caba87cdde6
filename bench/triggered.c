// Calls handle() N times, of which one in 5,000 is slow and calls rare(). With "marked", each call
// writes a mark. Prints the nanoseconds for a call.

#include <branchline/mark.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static volatile unsigned long sum;

__attribute__((noipa)) static void rare(void) {
  for (int turn = 0; turn < 20000; ++turn) sum ^= turn;
}

__attribute__((noipa)) void never(void) { sum = 0; }

__attribute__((noipa)) static void handle(long request) {
  for (int turn = 0; turn < 20; ++turn) sum += turn;
  if (request % 5000 == 4999) rare();
}

int main(int count, char** arguments) {
  const long calls = atol(arguments[1]);
  struct timespec start;
  struct timespec end;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
  for (long request = 0; request < calls; ++request) {
    if (count > 2) branchline_mark(request);
    handle(request);
  }
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
  printf("%f\n", ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / calls);
  return 0;
}
