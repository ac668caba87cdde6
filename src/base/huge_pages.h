#pragma once

#include <cstddef>
#include <memory_resource>

namespace branchline {

// Memory for tables that are read at random. A large allocation gets huge pages where the system
// has them, which saves most misses of the TLB; a small one comes from the ordinary heap.
// A large one starts as zero bytes.
std::pmr::memory_resource* huge_pages();

constexpr size_t kHugePageSize = 2 << 20;

}  // namespace branchline
