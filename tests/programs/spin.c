// Keeps two threads busy for as many milliseconds of their own time as the argument says.

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static long milliseconds;

__attribute__((noipa)) void turn(void) {
  for (volatile int count = 0; count < 100000; ++count) continue;
}

__attribute__((noipa)) void* spin(void* unused) {
  struct timespec used = {0};
  while (used.tv_sec * 1000 + used.tv_nsec / 1000000 < milliseconds) {
    turn();
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  }
  return unused;
}

int main(int count, char** arguments) {
  pthread_t other;
  milliseconds = count > 1 ? atol(arguments[1]) : 50;
  pthread_create(&other, NULL, spin, NULL);
  puts("spinning");
  fflush(stdout);
  spin(NULL);
  return pthread_join(other, NULL);
}
