#pragma once

#include <cstddef>
#include <cstdint>

#include "base/bytes.h"

namespace branchline::formats::coresight {

// Bytes that are written once and then read in one piece: from memory, or from a temporary file if
// they may be many.
class SpillBuffer {
 public:
  explicit SpillBuffer(bool on_disk) : on_disk_(on_disk) {}
  SpillBuffer(const SpillBuffer&) = delete;
  ~SpillBuffer();

  size_t size() const { return size_; }
  void append(Bytes bytes);
  // Ends the writing.
  void seal();

  Bytes bytes() const { return {map_, size_}; }
  // Lets the system take back the memory behind `range`, if that lies here. It stays readable.
  void release(Bytes range) const;

 private:
  void grow(size_t size);

  bool on_disk_;
  int descriptor_ = -1;
  uint8_t* map_ = nullptr;
  size_t capacity_ = 0;
  size_t size_ = 0;
};

}  // namespace branchline::formats::coresight
