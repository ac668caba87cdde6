// With no arguments, does some work for the emulator to trace. Otherwise it plays such a trace into
// the stand-in PMU, and writes the bytes that the PMU took to LOG. Both are one static program, so
// the trace decodes against the maps of the process that fed it.
//
//     feeder TRACE LOG STEP...
//
// A step is a number of bytes to feed, or one of the words in run_step().

#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <x86intrin.h>

static char trace[1 << 20];
static size_t trace_size;
static size_t position;
static int device;
static int log_file;
static int timed;

static int compare(const void* left, const void* right) {
  return *(const int*)left - *(const int*)right;
}

static int work(void) {
  static int numbers[4000];
  for (int i = 0; i < 4000; ++i) numbers[i] = rand() / 2;
  qsort(numbers, 4000, sizeof numbers[0], compare);
  return numbers[0] > numbers[1];
}

__attribute__((noipa)) void landmark(void) {}
__attribute__((noipa)) void milestone(void) {}

// A timed trace gets the true time after each sync point.
static void feed(size_t size) {
  static const char kSync[] = "\2\202\2\202\2\202\2\202\2\202\2\202\2\202\2\202";
  static char bytes[2 << 20];
  size_t count = 0;
  for (; size > 0 && position < trace_size; --size) {
    bytes[count++] = trace[position++];
    if (!timed || position < 16 || memcmp(trace + position - 16, kSync, 16) != 0) continue;
    const unsigned long packet = __rdtsc() << 8 | 0x19;
    memcpy(bytes + count, &packet, sizeof packet);
    count += sizeof packet;
  }
  const ssize_t taken = write(device, bytes, count);
  if (taken < 0 || write(log_file, bytes, taken) != taken) exit(1);
}

static void ask_recorder(const char* command) {
  char ack[5];
  const int commands = open("/commands", O_WRONLY);
  const int acks = open("/acks", O_RDONLY);
  dprintf(commands, "%s\n", command);
  if (read(acks, ack, sizeof ack) != sizeof ack) exit(1);
  close(commands);
  close(acks);
}

static void run_step(const char* step) {
  if (strcmp(step, "timed") == 0) {
    timed = 1;
  } else if (strcmp(step, "landmark") == 0) {
    landmark();
  } else if (strcmp(step, "milestone") == 0) {
    milestone();
  } else if (strcmp(step, "SIGUSR2") == 0 || strcmp(step, "SIGKILL") == 0) {
    kill(getppid(), step[3] == 'U' ? SIGUSR2 : SIGKILL);
  } else if (strcmp(step, "wait") == 0) {
    // By the second answer, the recorder has finished a whole round that began after this step did.
    ask_recorder("ping");
    ask_recorder("ping");
  } else if (strncmp(step, "cpu=", 4) == 0) {
    cpu_set_t cpus = {0};
    CPU_SET(atoi(step + 4), &cpus);
    if (sched_setaffinity(0, sizeof cpus, &cpus) != 0) exit(1);
  } else if (atoi(step) > 0) {
    feed(atoi(step));
  } else {
    ask_recorder(step);
  }
}

int main(int count, char** arguments) {
  if (count == 1) return work();
  trace_size = read(open(arguments[1], O_RDONLY), trace, sizeof trace);
  log_file = open(arguments[2], O_WRONLY | O_CREAT | O_TRUNC, 0666);
  device = open("/dev/standin", O_WRONLY);
  for (int i = 3; i < count; ++i) run_step(arguments[i]);
  return 0;
}
