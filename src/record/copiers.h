#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "record/event_set.h"
#include "record/thread_layout.h"

namespace branchline::record {

// Copies from the rings into one file on several threads. The recorder chooses each piece's place,
// so the file is the same as with one thread.
class Copiers {
 public:
  struct Piece {
    uint64_t place;             // in the file
    std::vector<uint8_t> head;  // what comes before the ring's bytes; at least a record's header
    RingSpan bytes;
  };

  Copiers(const std::vector<ThreadCpus>& layout, const std::vector<EventSet::Buffer>& buffers);
  Copiers(const Copiers&) = delete;
  ~Copiers();

  void add(size_t buffer, Piece piece);
  // Copies all that was added. `release` is called for each buffer once its bytes are no longer
  // needed, on any thread. False on failure, with errno set.
  using Release = std::function<void(size_t buffer)>;
  [[nodiscard]] bool run(int file, uint64_t file_size, Release release);

 private:
  struct Copier {
    std::vector<size_t> buffers;
    std::vector<Piece> pieces;
    bool is_bound = false;  // to CPUs
    bool is_asked = false;
    std::condition_variable asked;
    std::thread thread;
  };

  void serve(Copier& copier, const std::vector<int32_t>& affinity);
  int copy(Copier& copier);
  bool copy(Bytes bytes, uint64_t place);

  std::deque<Copier> copiers_;
  std::vector<size_t> copier_of_;  // by buffer
  int file_ = -1;
  Descriptor mappable_;  // the same, while several threads copy
  std::atomic<int> writers_ = 0;
  Release release_;

  std::mutex mutex_;
  std::condition_variable finished_;
  size_t busy_ = 0;
  int error_ = 0;
  bool is_stopping_ = false;
};

}  // namespace branchline::record
