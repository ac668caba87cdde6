#include "perfdata/decompressor.h"

#include <zstd.h>

#include <new>

#include "base/error.h"

namespace branchline::perfdata {

Decompressor::Decompressor()
    : context_(ZSTD_createDCtx(), ZSTD_freeDCtx), buffer_(size_t{256} << 10) {
  if (!context_) throw std::bad_alloc();
}

void Decompressor::feed(const Record& container, Bytes compressed) {
  container_ = container;
  input_ = compressed;
  drained_ = false;
}

void Decompressor::fill(size_t size) {
  if (drained_) return;
  std::memmove(buffer_.data(), buffer_.data() + start_, end_ - start_);
  end_ -= start_;
  start_ = 0;
  while (end_ < size && !drained_) {
    ZSTD_inBuffer in{input_.data(), input_.size(), 0};
    ZSTD_outBuffer out{buffer_.data(), buffer_.size(), end_};
    const size_t status = ZSTD_decompressStream(context_.get(), &out, &in);
    if (ZSTD_isError(status) != 0) {
      throw file_error(container_.file, container_.offset,
                       fmt::format("cannot decompress record: {}", ZSTD_getErrorName(status)));
    }
    input_ = input_.subspan(in.pos);
    end_ = out.pos;
    drained_ = input_.empty() && out.pos < out.size;
  }
}

}  // namespace branchline::perfdata
