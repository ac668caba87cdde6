// Threads that wait, and threads that do not. The first argument chooses which.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa))

enum { kNapMilliseconds = 40 };

static _Thread_local volatile int sink;
static atomic_int done;
static int ends[2];
static sem_t posted;

static void count_to(int limit) {
  for (int i = 0; i < limit; ++i) sink = i;
}

static void nap(void) { usleep(1000 * kNapMilliseconds); }

static pthread_t start(void* (*run)(void*), void* argument) {
  pthread_t thread;
  pthread_create(&thread, NULL, run, argument);
  return thread;
}

static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

// A thread or child does `delay`, and then ends the wait.

static void (*delay)(void);
static atomic_int waiter;

// Returns how many looks that took.
static int see_waiter_sleep(void) {
  char path[64];
  char state = 0;
  int looks = 0;
  snprintf(path, sizeof path, "/proc/%d/status", waiter);
  for (; state != 'S'; ++looks) {
    char line[128];
    FILE* status = fopen(path, "r");
    while (fgets(line, sizeof line, status) && sscanf(line, "State: %c", &state) != 1) continue;
    fclose(status);
  }
  return looks;
}

// Most of the work is done during the wait, however busy the machine is.
FUNCTION void compute(void) {
  count_to(300000 + 10000 * see_waiter_sleep());
  see_waiter_sleep();
}

FUNCTION void ends_the_wait(void) { sink = 0; }
FUNCTION void after_the_wait(void) { sink = 0; }

static void* just_end(void* unused) {
  delay();
  ends_the_wait();
  return NULL;
}

static void* then_post(void* unused) {
  just_end(NULL);
  sem_post(&posted);
  return NULL;
}

static void* then_write(void* unused) {
  just_end(NULL);
  return (void*)write(ends[1], "", 1);
}

FUNCTION void for_join(void) { pthread_join(start(just_end, NULL), NULL); }

FUNCTION void for_semaphore(void) {
  pthread_detach(start(then_post, NULL));
  sem_wait(&posted);
}

FUNCTION void for_pipe(void) {
  char byte;
  if (pipe(ends) != 0) abort();
  pthread_detach(start(then_write, NULL));
  sink = read(ends[0], &byte, 1);
}

FUNCTION void for_socket(void) {
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  pthread_detach(start(then_write, NULL));
  poll(&(struct pollfd){ends[0], POLLIN}, 1, -1);
}

FUNCTION void for_child(void) {
  if (fork() == 0) _exit(just_end(NULL) != NULL);
  wait(NULL);
}

static void wait_for_others(void (*what)(void)) {
  void (*const waits[])(void) = {for_join, for_semaphore, for_pipe, for_socket, for_child};
  delay = what;
  waiter = getpid();
  for (size_t i = 0; i < sizeof waits / sizeof *waits; ++i) {
    waits[i]();
    after_the_wait();
  }
}

// Waits for the outside world, beside a thread that is busy all the while.

static void on_alarm(int signal) {}

FUNCTION void for_sleep(void) { nap(); }
FUNCTION void for_timeout(void) { poll(NULL, 0, kNapMilliseconds); }

FUNCTION void for_deadline(void) {
  const long end = now() + kNapMilliseconds * 1000000L;
  sem_clockwait(&posted, CLOCK_MONOTONIC, &(struct timespec){end / 1000000000, end % 1000000000});
}

FUNCTION void for_alarm(void) {
  sigset_t signals;
  sigemptyset(&signals);
  ualarm(1000 * kNapMilliseconds, 0);
  sigsuspend(&signals);
}

FUNCTION void request(void) {
  count_to(200);
  syscall(SYS_getppid);
  sink = 0;
}

static void* serve_until_done(void* unused) {
  while (!done) request();
  return NULL;
}

static void wait_for_outside(void) {
  void (*const waits[])(void) = {for_sleep, for_timeout, for_deadline, for_alarm};
  sigset_t alarm;
  sigemptyset(&alarm);
  sigaddset(&alarm, SIGALRM);
  sigprocmask(SIG_BLOCK, &alarm, NULL);
  signal(SIGALRM, on_alarm);
  const pthread_t busy = start(serve_until_done, NULL);
  for (size_t i = 0; i < sizeof waits / sizeof *waits; ++i) {
    const long before = now();
    waits[i]();
    printf("%ld\n", now() - before);
  }
  done = 1;
  pthread_join(busy, NULL);
}

// Many threads that never wait, while another sleeps and then loads code that they go on to call.

static _Atomic(int (*)(int)) loaded;

static void* serve(void* unused) {
  for (int i = 0; i < 300; ++i) request();
  while (loaded == NULL) sched_yield();
  sink = loaded(3);
  return NULL;
}

static void never_wait(int count, const char* library) {
  pthread_t threads[count];
  for (int i = 0; i < count; ++i) threads[i] = start(serve, NULL);
  nap();
  loaded = dlsym(dlopen(library, RTLD_NOW), "entry");
  for (int i = 0; i < count; ++i) pthread_join(threads[i], NULL);
}

// A thread that has slept hands a coroutine to one that has not, through memory alone.

static ucontext_t coroutine, first_home, second_home;

FUNCTION void first_half(void) { sink = 0; }
FUNCTION void second_half(void) { sink = 0; }

static void in_halves(void) {
  first_half();
  swapcontext(&coroutine, &first_home);
  second_half();
  setcontext(&second_home);
}

static void* take_over(void* unused) {
  while (!done) sched_yield();
  swapcontext(&second_home, &coroutine);
  return NULL;
}

static void hand_over(void) {
  static char stack[1 << 16];
  const pthread_t other = start(take_over, NULL);
  nap();
  getcontext(&coroutine);
  coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
  makecontext(&coroutine, in_halves, 0);
  swapcontext(&first_home, &coroutine);
  done = 1;
  pthread_join(other, NULL);
}

// Much trace, without a system call.
static void call_often(void) {
  void (*volatile const targets[])(void) = {first_half, second_half, ends_the_wait, after_the_wait};
  for (int i = 0; i < 2400000; ++i) targets[i % 4]();
}

static void map_often(const char* path, int count) {
  const int file = open(path, O_RDONLY);
  while (count-- > 0) mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
}

int main(int argc, char** argv) {
  sem_init(&posted, 0, 0);
  if (strcmp(argv[1], "count") == 0) count_to(15000000);
  if (strcmp(argv[1], "mappings") == 0) map_often(argv[0], atoi(argv[2]));
  if (strcmp(argv[1], "calls") == 0) call_often();
  if (strcmp(argv[1], "outside") == 0) wait_for_outside();
  if (strcmp(argv[1], "sleepers") == 0) wait_for_others(nap);
  if (strcmp(argv[1], "workers") == 0) wait_for_others(compute);
  if (strcmp(argv[1], "never") == 0) never_wait(atoi(argv[2]), argv[3]);
  if (strcmp(argv[1], "coroutine") == 0) hand_over();
}
