// Reads the clock, which the C library does through a vDSO if it has one. Given an argument, it
// then leaves its folder and runs itself again.

#include <stdio.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char** argv) {
  struct timespec now = {0};
  clock_gettime(CLOCK_REALTIME, &now);
  puts(now.tv_sec != 0 ? "tick" : "stopped");
  fflush(stdout);
  if (argc > 1 && chdir("/") == 0) execl("/proc/self/exe", argv[0], NULL);
}
