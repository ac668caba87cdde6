#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/bytes.h"
#include "perfdata/record.h"

struct ZSTD_DCtx_s;

namespace branchline::perfdata {

// Opens the compressed records of one file. They form a single zstd stream, cut anywhere, so a
// record inside may span several. Memory use does not depend on how far the input expands.
class Decompressor {
 public:
  Decompressor();

  // Takes the next piece of the stream from a record that outlives it.
  void feed(const Record& container, Bytes compressed);

  // The bytes not yet consumed: at least `size` of them, unless more must be fed first.
  // `size` is at most that of the largest record.
  Bytes peek(size_t size) {
    if (end_ - start_ < size) fill(size);
    return {buffer_.data() + start_, end_ - start_};
  }
  void consume(size_t size) { start_ += size; }

  const Record& container() const { return container_; }

 private:
  void fill(size_t size);

  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> context_;
  Record container_;
  Bytes input_;
  bool drained_ = true;  // zstd holds no more output for the input so far
  std::vector<uint8_t> buffer_;
  size_t start_ = 0;
  size_t end_ = 0;
  uint64_t packed_bytes_ = 0;
  uint64_t plain_bytes_ = 0;
};

}  // namespace branchline::perfdata
