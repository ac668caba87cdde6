#include "perfdata/decompressor.h"

#include <zstd.h>

#include <new>

#include "base/error.h"

namespace branchline::perfdata {
namespace {

// Samples with a full stack dump of a thread that only spins shrink the most, a few thousandfold.
constexpr uint64_t kMostExpansion = 10'000;
constexpr uint64_t kAlwaysAllowed = 64 << 20;
constexpr int kLargestWindowLog = 27;  // that of zstd's highest level

}  // namespace

Decompressor::Decompressor()
    : context_(ZSTD_createDCtx(), ZSTD_freeDCtx), buffer_(size_t{256} << 10) {
  if (!context_) throw std::bad_alloc();
  ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, kLargestWindowLog);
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
    packed_bytes_ += in.pos;
    plain_bytes_ += out.pos - end_;
    if (plain_bytes_ > kAlwaysAllowed + kMostExpansion * packed_bytes_) {
      throw file_error(
          container_.file, container_.offset,
          fmt::format("compressed records expand past the limit of {} times their size",
                      kMostExpansion));
    }
    input_ = input_.subspan(in.pos);
    end_ = out.pos;
    drained_ = input_.empty() && out.pos < out.size;
  }
}

}  // namespace branchline::perfdata
