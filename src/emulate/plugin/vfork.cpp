#include "emulate/plugin/vfork.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <new>
#include <utility>

#include "emulate/channel.h"
#include "emulate/plugin/memory.h"

namespace branchline::emulate::plugin {
namespace {

// In memory that parent and child share.
struct Vfork {
  using Frames = std::array<uint8_t, 16 << 10>;

  uint64_t stack;
  size_t size;
  Frames before;
  Frames after;
  // The kernel releases a robust mutex when its holder executes a program or dies.
  pthread_mutex_t child_runs;
  Doorbell child_started;
};

thread_local Vfork* prepared = nullptr;
thread_local Vfork* made_by = nullptr;

bool lives(pid_t child) {
  siginfo_t info{};
  return waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 && info.si_pid == 0;
}

void wait_for_child(Vfork& vfork, pid_t child) {
  constexpr long kPatienceMilliseconds = 100;
  while (vfork.child_started.count() == 0 && lives(child)) {
    vfork.child_started.wait(0, kPatienceMilliseconds);
  }
  if (pthread_mutex_lock(&vfork.child_runs) == EOWNERDEAD) {
    pthread_mutex_consistent(&vfork.child_runs);
  }
  pthread_mutex_unlock(&vfork.child_runs);
  // Only what the child changed: other threads may have written there too.
  auto* const stack = reinterpret_cast<uint8_t*>(vfork.stack);
  for (size_t index = 0; index < vfork.size; ++index) {
    if (vfork.after[index] != vfork.before[index]) stack[index] = vfork.after[index];
  }
}

}  // namespace

void prepare_vfork(uint64_t stack_pointer) {
  void* memory =
      mmap(nullptr, sizeof(Vfork), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return;
  prepared = new (memory) Vfork{.stack = stack_pointer};
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&prepared->child_runs, &attributes);
  pthread_mutexattr_destroy(&attributes);
}

void finish_vfork(int64_t result) {
  Vfork* const vfork = std::exchange(prepared, nullptr);
  if (result == 0) made_by = vfork;
  if (vfork == nullptr) return;
  if (result == 0) {
    pthread_mutex_lock(&vfork->child_runs);
    const size_t size = read_memory(vfork->stack, vfork->before.data(), vfork->before.size());
    vfork->after = vfork->before;
    vfork->size = size;
    return vfork->child_started.ring();
  }
  if (result > 0) wait_for_child(*vfork, result);
  munmap(vfork, sizeof(Vfork));
}

void share_stack_with_parent() {
  if (made_by != nullptr) read_memory(made_by->stack, made_by->after.data(), made_by->size);
}

}  // namespace branchline::emulate::plugin
