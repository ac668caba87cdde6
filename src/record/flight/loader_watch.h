#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "base/descriptor.h"
#include "record/flight/places.h"
#include "record/opener.h"

namespace branchline::record {

// Holds a thread that has loaded new code, so that breakpoints are in place before that runs. It
// uses ptrace, but only on a process that still lacks a place, and on what that starts.
//
// The dynamic loader calls an empty function for debuggers after each change. A breakpoint there
// sends the thread SIGSTOP, which cannot be blocked, and which the program never gets to see.
class LoaderWatch {
 public:
  // Sets the process's breakpoints, and returns whether it has them all.
  using Look = std::function<bool(int32_t pid)>;

  struct Change {
    int32_t thread;
    int status;  // from waitpid
  };

  explicit LoaderWatch(Opener& opener);
  LoaderWatch(const LoaderWatch&) = delete;

  // False if that is not permitted. A command that has yet to start needs no hooks.
  bool attach(int32_t pid, bool is_running);
  bool holds(int32_t pid) const;
  // Frees the breakpoint registers that it uses there.
  void remove_hooks(int32_t pid);

  // The threads that have stopped or ended, the recorder's own child among them. Each must be
  // passed to resume().
  static std::vector<Change> collect();
  void resume(const Change& change, const Look& look);

  // From now on each thread is let go when it stops. Returns whether any is left.
  bool release();

 private:
  struct Traced {
    int32_t pid;
    Descriptor hook = Descriptor();
    bool is_leaving = false;
  };

  void add_hooks(int32_t pid);
  void leave(int32_t pid);

  Opener& opener_;
  Places hook_places_{{"_dl_debug_state"}};
  std::map<int32_t, Traced> threads_;
  bool is_released_ = false;
};

}  // namespace branchline::record
