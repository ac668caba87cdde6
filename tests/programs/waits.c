// Threads that wait, and threads that do not. The first argument chooses which.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/un.h>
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

static int is_late;  // the waiter comes only when its wait has been ended
static atomic_int other;

static void* just_end(void* unused) {
  other = gettid();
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
  return (void*)write(ends[1], &(long){1}, sizeof(long));
}

static pthread_t start_other(void* (*run)(void*)) {
  other = 0;
  const pthread_t thread = start(run, NULL);
  while (is_late && (other == 0 || syscall(SYS_tgkill, getpid(), other, 0) == 0)) count_to(9999);
  return thread;
}

static void start_writer(void) { pthread_detach(start_other(then_write)); }

static void start_child(void) {
  const pid_t child = fork();
  if (child == 0) _exit(just_end(NULL) != NULL);
  siginfo_t info = {0};
  while (is_late && info.si_pid == 0) {
    count_to(9999);
    waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT);
  }
}

static void read_end(void) { sink = read(ends[0], &(long){0}, sizeof(long)); }
static void poll_end(void) { poll(&(struct pollfd){ends[0], POLLIN}, 1, -1); }

static void select_end(void) {
  fd_set set;
  FD_ZERO(&set);
  FD_SET(ends[0], &set);
  select(ends[0] + 1, &set, NULL, NULL, NULL);
}

static void epoll_end(void) {
  const int epoll = epoll_create1(0);
  struct epoll_event event = {.events = EPOLLIN, .data.ptr = &event};
  epoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &event);
  epoll_wait(epoll, &event, 1, -1);
}

// To a name that the kernel chooses.
static void connect_ends(int family, int type) {
  struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  struct sockaddr_un name = {AF_UNIX};
  socklen_t size = sizeof name;
  ends[0] = socket(family, type, 0);
  ends[1] = socket(family, type, 0);
  if (family == AF_INET) bind(ends[0], (void*)&loopback, sizeof loopback);
  if (family == AF_UNIX) bind(ends[0], (void*)&name, sizeof name.sun_family);
  getsockname(ends[0], (void*)&name, &size);
  listen(ends[0], 1);
  if (connect(ends[1], (void*)&name, size) != 0) abort();
  if (type == SOCK_STREAM) ends[0] = accept(ends[0], NULL, NULL);
}

FUNCTION void for_join(void) { pthread_join(start_other(just_end), NULL); }

FUNCTION void for_semaphore(void) {
  pthread_detach(start_other(then_post));
  sem_wait(&posted);
}

FUNCTION void for_pipe(void) {
  if (pipe(ends) != 0) abort();
  start_writer();
  read_end();
}

FUNCTION void for_socket_pair(void) {
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  start_writer();
  poll_end();
}

FUNCTION void for_tcp(void) {
  connect_ends(AF_INET, SOCK_STREAM);
  start_writer();
  epoll_end();
}

FUNCTION void for_udp(void) {
  connect_ends(AF_INET, SOCK_DGRAM);
  start_writer();
  select_end();
}

FUNCTION void for_named_socket(void) {
  connect_ends(AF_UNIX, SOCK_STREAM);
  start_writer();
  read_end();
}

FUNCTION void for_eventfd(void) {
  ends[0] = ends[1] = eventfd(0, 0);
  start_writer();
  epoll_end();
}

FUNCTION void for_child(void) {
  start_child();
  wait(NULL);
}

FUNCTION void for_end_of_file(void) {
  if (pipe(ends) != 0) abort();
  start_child();
  close(ends[1]);
  read_end();
}

static void wait_for_others(void (*what)(void), int late) {
  void (*const waits[])(void) = {for_join,        for_pipe,         for_socket_pair, for_tcp,
                                 for_udp,         for_named_socket, for_eventfd,     for_child,
                                 for_end_of_file, for_semaphore};
  delay = what;
  is_late = late;
  waiter = getpid();
  // A semaphore that is ready passes through memory alone.
  for (size_t i = 0; i < sizeof waits / sizeof *waits - late; ++i) {
    waits[i]();
    after_the_wait();
  }
}

// A thread that has slept all the while is far ahead of the one that joins it.

static void* tick(void* unused) {
  for (int i = 0; i < 10 || !done; ++i) usleep(2000);
  ends_the_wait();
  return NULL;
}

static void* follow(void* unused) {
  after_the_wait();
  return NULL;
}

static void join_sleeper(void) {
  const pthread_t ticker = start(tick, NULL);
  count_to(3000000);
  done = 1;
  pthread_join(ticker, NULL);
  pthread_join(start(follow, NULL), NULL);
}

static void* do_nothing(void* unused) { return NULL; }

static void start_often(int count) {
  while (count-- > 0) pthread_join(start(do_nothing, NULL), NULL);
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

FUNCTION void for_timer(void) {
  ends[0] = timerfd_create(CLOCK_MONOTONIC, 0);
  timerfd_settime(ends[0], 0, &(struct itimerspec){.it_value = {0, kNapMilliseconds * 1000000}},
                  NULL);
  epoll_end();
}

FUNCTION void request(void) {
  count_to(200);
  syscall(SYS_getppid);
  sink = 0;
}

static void* serve_until_done(void* unused) {
  const int unrelated = eventfd(0, 0);
  while (!done) {
    request();
    eventfd_write(unrelated, 1);
  }
  return NULL;
}

static void wait_for_outside(void) {
  void (*const waits[])(void) = {for_sleep, for_timeout, for_deadline, for_alarm, for_timer};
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
  if (strcmp(argv[1], "sleepers") == 0) wait_for_others(nap, 0);
  if (strcmp(argv[1], "workers") == 0) wait_for_others(compute, 0);
  if (strcmp(argv[1], "late") == 0) wait_for_others(nap, 1);
  if (strcmp(argv[1], "ticker") == 0) join_sleeper();
  if (strcmp(argv[1], "threads") == 0) start_often(atoi(argv[2]));
  if (strcmp(argv[1], "never") == 0) never_wait(atoi(argv[2]), argv[3]);
  if (strcmp(argv[1], "coroutine") == 0) hand_over();
}
