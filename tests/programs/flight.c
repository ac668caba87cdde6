// Does what a flight recorder should keep. The arguments are steps, each a word and its value.

#define _GNU_SOURCE
#include <branchline/mark.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noipa))

static volatile unsigned long sum;
static long slow_turns = 400000;

APART static void work(long turns) {
  for (long turn = 0; turn < turns; ++turn) sum += turn;
}

APART static void parse(void) { work(20); }
APART static void rehash(void) {
  for (long turn = 0; turn < slow_turns; ++turn) sum ^= turn;
}

APART static void handle(long request) {
  branchline_mark(request);
  parse();
  if (request % 5000 == 3777) rehash();
  sum += 1;
}

// Each turn waits, so that the thread may go on elsewhere.
APART static void relay(long request) {
  branchline_mark(request);
  work(3000);
  usleep(0);
  getppid();
}

APART static void landmark(void) { sum += 2; }
static inline __attribute__((always_inline)) void inlined(void) { sum += 5; }

APART static void pass(long turn) {
  branchline_mark(turn);
  if (turn % 2 == 1) {
    sum += 3;  // the line
    sum *= 7;
  }
  if (turn == 2) inlined();
  landmark();
  work(1000);
}

APART static void fault(void) { *(volatile int*)sum = 0; }

static void* serve(void* count) {
  for (long request = 0; request < (long)count; ++request) handle(request);
  return NULL;
}

static void* relay_all(void* count) {
  for (long request = 0; request < (long)count; ++request) relay(request);
  return NULL;
}

static void* brief(void* unused) {
  work(2000);
  return unused;
}

static void in_threads(int threads, void* (*function)(void*), long value) {
  pthread_t all[4];
  for (int i = 0; i < threads; ++i) pthread_create(&all[i], NULL, function, (void*)value);
  for (int i = 0; i < threads; ++i) pthread_join(all[i], NULL);
}

static void* load(void* path) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  void* library = dlopen(path, RTLD_NOW);
  ((void (*)(void))dlsym(library, "plugin_entry"))();
  return NULL;
}

static void print_line(const char* path, const char* key) {
  char line[256];
  FILE* file = fopen(path, "r");
  while (fgets(line, sizeof line, file)) {
    if (strncmp(line, key, strlen(key)) == 0) fputs(line, stdout);
  }
  fclose(file);
  fflush(stdout);
}

// Returns once the recorder has finished a whole round.
static void wait_for_recorder(const char* folder) {
  char path[256];
  char ack[5];
  snprintf(path, sizeof path, "%s/commands", folder);
  const int commands = open(path, O_WRONLY);
  snprintf(path, sizeof path, "%s/acks", folder);
  const int acks = open(path, O_RDONLY);
  for (int turn = 0; turn < 2; ++turn) {
    if (write(commands, "ping\n", 5) != 5 || read(acks, ack, sizeof ack) != sizeof ack) exit(1);
  }
  close(commands);
  close(acks);
}

#if defined(__x86_64__)
// Plays an emulated trace of this program into the stand-in PMU, 2,000 times slower, with the true
// time in each TSC packet. The emulator puts those at a fixed place in a word.
static void play(const char* path) {
  static unsigned char trace[4 << 20];
  const size_t size = read(open(path, O_RDONLY), trace, sizeof trace);
  const int device = open("/dev/standin", O_WRONLY);
  uint64_t simulated = 0;
  uint64_t real = 0;
  size_t played = 0;
  for (size_t at = 6; at + 8 <= size; at += 8) {
    uint64_t packet;
    memcpy(&packet, trace + at, sizeof packet);
    if ((packet & 0xff) != 0x19 || (packet >> 8) - 3000000000000 > 3000000000) continue;
    played += write(device, trace + played, at - played);
    const uint64_t passed = simulated != 0 ? (packet >> 8) - simulated : 0;
    simulated = packet >> 8;
    while (__builtin_ia32_rdtsc() < real + passed * 2000) continue;
    real = __builtin_ia32_rdtsc();
    packet = real << 8 | 0x19;
    memcpy(trace + at, &packet, sizeof packet);
  }
  if (write(device, trace + played, size - played) < 0) exit(1);
}
#endif

static void crash_in_child(int signal) {
  const pid_t child = fork();
  if (child == 0) {
    work(1000);
    signal == SIGSEGV ? (sum = 0, fault()) : (void)raise(signal);
    _exit(0);
  }
  // Old kernels tell how a process ended only until it is reaped.
  siginfo_t info;
  waitid(P_PID, child, &info, WEXITED | WNOWAIT);
}

static void run_step(const char* step, const char* text) {
  const long value = atol(text);
  char path[64];
#define IS(name) (strcmp(step, name) == 0)
  if (IS("serve")) serve((void*)value);
  if (IS("servers")) in_threads(3, serve, value);
  if (IS("relays")) in_threads(4, relay_all, value);
  if (IS("slow")) slow_turns = value;
  if (IS("work")) work(value);
  if (IS("pass")) pass(value);
  if (IS("load")) in_threads(1, load, (long)text);
  if (IS("mark")) branchline_mark(strtoull(text, NULL, 0));
  if (IS("ask")) branchline_snapshot();
  if (IS("signal")) kill(getppid(), value);
  if (IS("wait")) wait_for_recorder(text);
  if (IS("crash")) value == SIGSEGV ? (sum = 0, fault()) : (void)raise(value);
  if (IS("child")) crash_in_child(value);
  if (IS("status")) print_line("/proc/self/status", text);
  if (IS("flag")) printf("%d\n", branchline_marks_on != 0), fflush(stdout);
  if (IS("read")) getchar();
  for (long turn = 0; IS("churn") && turn < value; ++turn) {
    in_threads(2, brief, 0);
    if (turn % 50 == 0) landmark();
  }
  for (long turn = 0; IS("passes") && turn != value; ++turn) pass(turn);
  if (IS("memory")) {
    snprintf(path, sizeof path, "/proc/%d/status", getppid());
    print_line(path, text);
  }
#if defined(__x86_64__)
  if (IS("play")) play(text);
#endif
}

int main(int count, char** arguments) {
  for (int i = 1; i + 1 < count; i += 2) run_step(arguments[i], arguments[i + 1]);
  return 0;
}
