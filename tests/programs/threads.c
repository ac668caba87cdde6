// More threads than simulated CPUs, which share a lock. The argument is each one's rounds.

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

enum { kThreads = 6 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t all_started;
static long total;
static int rounds = 30;

__attribute__((noinline)) long collatz_steps(long n) {
  long steps = 0;
  for (; n != 1; ++steps) n = n % 2 != 0 ? 3 * n + 1 : n / 2;
  return steps;
}

void* work(void* first) {
  prctl(PR_SET_NAME, "worker");
  pthread_barrier_wait(&all_started);
  for (int round = 0; round < rounds; ++round) {
    const long steps = collatz_steps((long)first + round);
    pthread_mutex_lock(&lock);
    total += steps;
    pthread_mutex_unlock(&lock);
  }
  return NULL;
}

int main(int argc, char** argv) {
  if (argc > 1) rounds = atoi(argv[1]);
  pthread_t threads[kThreads];
  pthread_barrier_init(&all_started, NULL, kThreads);
  for (long i = 0; i < kThreads; ++i)
    pthread_create(&threads[i], NULL, work, (void*)(1000 * i + 1));
  for (int i = 0; i < kThreads; ++i) pthread_join(threads[i], NULL);
  printf("%ld\n", total);
}
