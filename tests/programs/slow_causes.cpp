// A server with two workers, whose slow requests have four planted causes: a lock that another
// thread holds, a sleep, a rehash and a throw. With an argument, a worker crashes in the end.

#include <branchline/mark.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <stdexcept>
#include <unordered_map>

#define NOINLINE __attribute__((noipa))

constexpr int kRequests = 300;  // for each worker

// Each has a lock of its own, so that the workers never wait for each other.
struct Worker {
  int first;
  pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  std::unordered_map<int, int> cache{};
};

Worker workers[] = {{0}, {kRequests}};
sem_t wanted, taken;
volatile int sink;
int* volatile nowhere;
bool crashes;

NOINLINE void write_to_disk() { usleep(20'000); }

NOINLINE void flush_journal(Worker& worker) {
  pthread_mutex_lock(&worker.lock);
  sem_post(&taken);
  // glibc's word is 2 once somebody waits.
  while (__atomic_load_n(&worker.lock.__data.__lock, __ATOMIC_RELAXED) != 2) write_to_disk();
  write_to_disk();
  write_to_disk();
  pthread_mutex_unlock(&worker.lock);
}

void* flusher(void*) {
  prctl(PR_SET_NAME, "flusher");
  sem_wait(&wanted);
  flush_journal(workers[0]);
  return nullptr;
}

NOINLINE void parse(int request) {
  for (int step = 0; step < 300; ++step) sink = step;
  if (request % 100 == 77) throw std::invalid_argument("bad request");
}

NOINLINE void back_off() { usleep(2000); }

NOINLINE void handle(Worker& worker, int request) {
  branchline_mark(request);
  try {
    parse(request);
  } catch (const std::exception&) {
    return;
  }
  if (request % 200 == 50) back_off();
  pthread_mutex_lock(&worker.lock);
  for (int key = 0; key < 8; ++key) worker.cache[8 * request + key] = request;
  pthread_mutex_unlock(&worker.lock);
}

NOINLINE void guilty() {
  *nowhere = 1;  // the fault
}

void* serve(void* argument) {
  Worker& worker = *static_cast<Worker*>(argument);
  prctl(PR_SET_NAME, worker.first == 0 ? "first" : "second");
  for (int request = worker.first; request < worker.first + kRequests; ++request) {
    if (request == 123) {
      sem_post(&wanted);
      sem_wait(&taken);
    }
    handle(worker, request);
  }
  if (crashes && worker.first == 0) guilty();
  return nullptr;
}

int main(int count, char**) {
  crashes = count > 1;
  sem_init(&wanted, 0, 0);
  sem_init(&taken, 0, 0);
  pthread_t threads[3];
  pthread_create(&threads[0], nullptr, flusher, nullptr);
  for (int at : {0, 1}) pthread_create(&threads[at + 1], nullptr, serve, &workers[at]);
  for (pthread_t thread : threads) pthread_join(thread, nullptr);
}
