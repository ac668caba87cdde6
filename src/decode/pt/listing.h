#pragma once

#include <string>

#include "base/bytes.h"

namespace branchline::decode::pt {

// Appends a line for each packet, as `perf script -D` prints them. Stops once `out` has grown
// past `enough`, so that a large buffer can be written in parts.
class Listing {
 public:
  explicit Listing(Bytes trace) : trace_(trace) {}

  void append_heading(std::string& out) const;
  // Whether packets remain.
  bool append_packets(std::string& out, size_t enough);

 private:
  Bytes trace_;
  size_t offset_ = 0;
  uint8_t item_size_ = 0;
};

}  // namespace branchline::decode::pt
