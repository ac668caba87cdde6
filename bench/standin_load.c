// Writes to the stand-in PMU from two CPUs, ever faster. Prints the highest rate, in MB/s, that
// lost nothing, and then 1 if the next one did lose; 0 means that this program could go no faster.

#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { kSources = 2, kBlock = 16 << 10 };
static const double kStepSeconds = 0.2;
static const double kMostBytes = 250e6;  // the file lies in the guest's memory

static double rate = 8e6;  // of all sources together
static atomic_int has_lost;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static void* feed(void* cpu) {
  static const char kPadding[kBlock];
  cpu_set_t cpus = {0};
  CPU_SET((long)cpu, &cpus);
  sched_setaffinity(0, sizeof cpus, &cpus);
  const int device = open("/dev/standin", O_WRONLY);
  const double start = now();
  for (double fed = 0; fed < rate * kStepSeconds && !has_lost; fed += kSources * kBlock) {
    const double early = start + fed / rate - now();
    if (early > 1e-3) usleep(early * 1e6);
    if (write(device, kPadding, kBlock) != kBlock) has_lost = 1;
  }
  close(device);
  return NULL;
}

int main(void) {
  double best = 0;
  for (double total = 0; !has_lost && (total += rate * kStepSeconds) < kMostBytes; rate *= 1.3) {
    pthread_t sources[kSources];
    const double start = now();
    for (long i = 0; i < kSources; ++i) pthread_create(&sources[i], NULL, feed, (void*)(i + 1));
    for (int i = 0; i < kSources; ++i) pthread_join(sources[i], NULL);
    const double reached = rate * kStepSeconds / (now() - start);
    if (!has_lost && reached > best) best = reached;
  }
  printf("%.0f %d\n", best / 1e6, has_lost);
  return 0;
}
