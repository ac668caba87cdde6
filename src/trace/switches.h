#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "trace/stream.h"

namespace branchline::trace {

// A stream's switches, left in the recording until they are needed. Any thread may read them.
class SwitchPages {
 public:
  virtual ~SwitchPages() = default;

  virtual size_t size() const = 0;
  // The last page that starts at or before a time, or else the first.
  virtual size_t page_at(uint64_t time) const = 0;
  virtual void append(size_t page, std::vector<Switch>& switches) const = 0;
};

// One worker's view of the switches, wherever they are kept. It is quickest if time moves forward.
class SwitchReader {
 public:
  // Those around a time, valid until the next call: at least the last two at or before it and the
  // first after it, as far as there are any.
  std::span<const Switch> around(const Stream& stream, uint64_t time);

 private:
  bool reaches_back_to(uint64_t time) const {
    return from_start_ || (switches_.size() >= 2 && switches_[1].time <= time);
  }
  void read_until_after(uint64_t time);

  const SwitchPages* pages_ = nullptr;
  std::vector<Switch> switches_;
  bool from_start_ = false;
  size_t next_page_ = 0;
};

}  // namespace branchline::trace
