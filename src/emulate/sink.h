#pragma once

#include <cstdint>
#include <vector>

#include "base/bytes.h"

namespace branchline::emulate {

// A CoreSight sink with its formatter: it interleaves the trace of its sources in 16-byte frames.
class Sink {
 public:
  // Each source must add its pieces in order of time. Between sources, any order will do.
  void add(uint8_t trace_id, uint64_t time, Bytes trace);
  // Moves all that `other` holds here.
  void absorb(Sink& other);
  size_t size() const { return bytes_.size(); }
  // Empties the sink, and pads the end.
  std::vector<uint8_t> take();

 private:
  struct Piece {
    uint64_t time;
    size_t offset;
    uint32_t size;
    uint8_t trace_id;
  };

  std::vector<Piece> pieces_;
  std::vector<uint8_t> bytes_;
};

}  // namespace branchline::emulate
