#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <mutex>
#include <string>
#include <thread>

#include "base/descriptor.h"

namespace branchline {

// Copies a pipe into a file without a name. It has a thread of its own, so that the writer never
// waits for the decoder.
class Spool {
 public:
  using Clock = std::chrono::steady_clock;

  struct Progress {
    uint64_t size = 0;
    bool ended = false;
    Clock::time_point last_arrival = Clock::now();
  };

  Spool(Descriptor source, std::string name);
  ~Spool();

  int file() const { return file_.get(); }

  // Returns at the deadline, or as soon as the pipe has ended. Throws Error if copying failed.
  Progress wait_until(Clock::time_point deadline);
  // How much had arrived by a time in the last few seconds.
  uint64_t size_at(Clock::time_point time);

 private:
  void copy();
  void note_arrival(size_t size);

  Descriptor source_;
  Descriptor file_;
  Descriptor stop_;  // an event that ends the copying early
  std::string name_;
  std::mutex mutex_;
  std::condition_variable ended_;
  Progress progress_;
  std::deque<Progress> past_;
  std::exception_ptr failure_;
  std::thread thread_;
};

}  // namespace branchline
