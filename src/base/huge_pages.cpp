#include "base/huge_pages.h"

#include <sys/mman.h>

#include <cstdint>
#include <new>

namespace branchline {
namespace {

class HugePages final : public std::pmr::memory_resource {
  static bool is_large(size_t size) { return size >= kHugePageSize / 2; }
  static size_t round_up(size_t size) { return (size + kHugePageSize - 1) & ~(kHugePageSize - 1); }

  void* do_allocate(size_t size, size_t alignment) override {
    if (!is_large(size)) return std::pmr::new_delete_resource()->allocate(size, alignment);
    size = round_up(size);
    void* mapped = mmap(nullptr, size + kHugePageSize, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) throw std::bad_alloc();
    const auto address = reinterpret_cast<uintptr_t>(mapped);
    const size_t lead = round_up(address) - address;
    char* start = static_cast<char*>(mapped) + lead;
    if (lead != 0) munmap(mapped, lead);
    munmap(start + size, kHugePageSize - lead);
    madvise(start, size, MADV_HUGEPAGE);
    return start;
  }

  void do_deallocate(void* start, size_t size, size_t alignment) override {
    if (is_large(size)) {
      munmap(start, round_up(size));
    } else {
      std::pmr::new_delete_resource()->deallocate(start, size, alignment);
    }
  }

  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

}  // namespace

std::pmr::memory_resource* huge_pages() {
  static HugePages resource;
  return &resource;
}

}  // namespace branchline
