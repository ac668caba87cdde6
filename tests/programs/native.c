// Things that QEMU alone does not do as a kernel does. The first argument chooses one.

#define _GNU_SOURCE
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static char* own_path;

__attribute__((noipa)) void executed(void) { puts("executed"); }

static void say(void* text) { puts(text); }

static void* doze(void* ready) {
  pthread_cleanup_push(say, "cleaned up");
  pthread_barrier_wait(ready);
  for (;;) sleep(10);
  pthread_cleanup_pop(0);
}

static void cancel(void) {
  pthread_barrier_t ready;
  pthread_t thread;
  void* result;
  pthread_barrier_init(&ready, NULL, 2);
  pthread_create(&thread, NULL, doze, &ready);
  pthread_barrier_wait(&ready);
  usleep(30000);
  pthread_cancel(thread);
  pthread_join(thread, &result);
  printf("cancelled %d\n", result == PTHREAD_CANCELED);
}

static void on_signal(int signal, siginfo_t* info, void* context) {
  void* frames[16];
  printf("signal %d %d, misaligned by %d, %.1f, unwinds %d\n", signal, info->si_signo,
         (int)((uintptr_t)__builtin_frame_address(0) % 16), 1.5, backtrace(frames, 16) > 3);
}

// Both are delivered before either handler starts.
static void handlers(void) {
  sigset_t both;
  sigemptyset(&both);
  for (int signal = SIGUSR1; signal <= SIGUSR2; signal += SIGUSR2 - SIGUSR1) {
    sigaction(signal, &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO}, NULL);
    sigaddset(&both, signal);
    sigprocmask(SIG_BLOCK, &both, NULL);
    raise(signal);
  }
  sigprocmask(SIG_UNBLOCK, &both, NULL);
}

static void surroundings(void) {
  char name[16];
  sigset_t blocked;
  struct sigaction action;
  prctl(PR_GET_NAME, name);
  puts(name);
  for (char** entry = environ; *entry != NULL; ++entry) puts(*entry);
  for (int descriptor = 0; descriptor < 100; ++descriptor) {
    if (fcntl(descriptor, F_GETFD) >= 0) printf("descriptor %d\n", descriptor);
  }
  sigprocmask(SIG_BLOCK, NULL, &blocked);
  for (int signal = 1; signal < 32; ++signal) {
    sigaction(signal, NULL, &action);
    if (action.sa_handler == SIG_IGN) printf("%d is ignored\n", signal);
    if (sigismember(&blocked, signal)) printf("%d is blocked\n", signal);
  }
}

static void report_child(void) {
  int status = -1;
  wait(&status);
  printf("status %x\n", status & ~WCOREFLAG);
}

static void spawn(char* path, char* what) {
  pid_t child;
  const int error = posix_spawn(&child, path, NULL, NULL, (char*[]){path, what, NULL}, environ);
  printf("%s\n", strerror(error));
  if (error == 0) report_child();
}

static void children(void) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, SIGUSR2);
  sigprocmask(SIG_BLOCK, &one, NULL);
  signal(SIGHUP, SIG_IGN);
  spawn("/no/such/program", NULL);
  spawn("/", NULL);
  spawn(own_path, "abort");
  fflush(stdout);
  spawn(own_path, "surroundings");
}

static void execute_at(int folder, const char* path, int flags) {
  fflush(stdout);
  if (fork() != 0) return report_child();
  syscall(SYS_execveat, folder, path, (char*[]){"native", "executed", NULL}, environ, flags);
  printf("%s\n", strerror(errno));
  exit(1);
}

static void execute_in_all_ways(void) {
  const int file = open(own_path, O_RDONLY | O_CLOEXEC);
  const int copy = memfd_create("copy", MFD_CLOEXEC);
  while (sendfile(copy, file, NULL, 1 << 20) > 0) continue;
  char* const name = strrchr(own_path, '/') + 1;
  const int folder = open(strndup(own_path, name - own_path), O_PATH | O_CLOEXEC);
  execute_at(AT_FDCWD, own_path, 0);
  execute_at(folder, name, AT_SYMLINK_NOFOLLOW);
  execute_at(file, "", AT_EMPTY_PATH);
  execute_at(copy, "", AT_EMPTY_PATH);
  execute_at(folder, "missing", 0);
  execute_at(file, "", 0);
}

// The child executes a program only when the recorder has gone, which its input's end tells.
static void leave_child(void) {
  if (fork() != 0) return;
  while (getchar() != EOF) continue;
  handlers();
  fflush(stdout);
  execl(own_path, own_path, "executed", NULL);
}

static int recurse(int depth) {
  volatile char frame[1 << 16];
  frame[0] = 1;
  return depth == 0 ? 0 : recurse(depth - 1) + frame[0];
}

static void deep(void) { printf("%d\n", recurse(300)); }

static void raise_stack_limit(void) {
  struct rlimit limit;
  getrlimit(RLIMIT_STACK, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_STACK, &limit);
  spawn(own_path, "deep");
}

int main(int argc, char** argv) {
  const struct {
    const char* name;
    void (*run)(void);
  } choices[] = {{"abort", abort},
                 {"background", leave_child},
                 {"cancel", cancel},
                 {"children", children},
                 {"deep", deep},
                 {"executed", executed},
                 {"execveat", execute_in_all_ways},
                 {"handlers", handlers},
                 {"stack", raise_stack_limit},
                 {"surroundings", surroundings}};
  own_path = argv[0];
  for (size_t i = 0; i < sizeof choices / sizeof *choices; ++i) {
    if (strcmp(argv[1], choices[i].name) == 0) choices[i].run();
  }
}
