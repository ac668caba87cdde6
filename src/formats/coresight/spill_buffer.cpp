#include "formats/coresight/spill_buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.h"
#include "base/huge_pages.h"
#include "base/input_file.h"
#include "base/write_all.h"

namespace branchline::formats::coresight {
namespace {

constexpr std::string_view kFailure = "cannot keep each CPU's trace in a temporary file ($TMPDIR)";

}  // namespace

SpillBuffer::~SpillBuffer() {
  if (map_ != nullptr) munmap(map_, capacity_);
  if (descriptor_ >= 0) close(descriptor_);
}

void SpillBuffer::append(Bytes bytes) {
  if (!on_disk_) {
    if (capacity_ - size_ < bytes.size()) grow(size_ + bytes.size());
    std::copy(bytes.begin(), bytes.end(), map_ + size_);
    size_ += bytes.size();
    return;
  }
  if (descriptor_ < 0) descriptor_ = open_temporary_file();
  if (descriptor_ < 0 || !write_all(descriptor_, bytes)) throw system_error(kFailure);
  size_ += bytes.size();
}

// Remapping moves pages without copying them.
void SpillBuffer::grow(size_t size) {
  constexpr size_t kLeast = 1 << 20;
  const size_t capacity = std::bit_ceil(std::max(size, kLeast));
  void* const map = map_ != nullptr ? mremap(map_, capacity_, capacity, MREMAP_MAYMOVE)
                                    : mmap(nullptr, capacity, PROT_READ | PROT_WRITE,
                                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (map == MAP_FAILED) throw system_error("cannot keep each CPU's trace in memory");
  // Page faults would take as long as the splitting.
  if (capacity > 2 * kHugePageSize) madvise(map, capacity, MADV_HUGEPAGE);
  map_ = static_cast<uint8_t*>(map);
  capacity_ = capacity;
}

void SpillBuffer::seal() {
  if (descriptor_ < 0) return;
  void* const map = mmap(nullptr, size_, PROT_READ, MAP_SHARED, descriptor_, 0);
  if (map == MAP_FAILED) throw system_error(kFailure);
  close(std::exchange(descriptor_, -1));
  map_ = static_cast<uint8_t*>(map);
  capacity_ = size_;
}

void SpillBuffer::release(Bytes range) const {
  const size_t offset =
      reinterpret_cast<uintptr_t>(range.data()) - reinterpret_cast<uintptr_t>(map_);
  if (!on_disk_ || offset >= size_) return;
  const size_t slack = offset % static_cast<size_t>(sysconf(_SC_PAGESIZE));
  madvise(map_ + offset - slack, range.size() + slack, MADV_DONTNEED);
}

}  // namespace branchline::formats::coresight
