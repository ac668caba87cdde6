// AddressSanitizer does not know where a mapped file ends, and the rest of its last page reads as
// zeros. The linker sends our calls of mmap() here, to make reading that rest a finding.

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

extern "C" {

// NOLINTBEGIN(readability-identifier-naming)
void* __real_mmap(void* address, size_t size, int protection, int flags, int file, off_t offset);

void* __wrap_mmap(void* address, size_t size, int protection, int flags, int file, off_t offset) {
  void* const start = __real_mmap(address, size, protection, flags, file, offset);
  if (start != MAP_FAILED && file >= 0 && protection == PROT_READ) {
    __asan_poison_memory_region(static_cast<char*>(start) + size, -size % getpagesize());
  }
  return start;
}
// NOLINTEND(readability-identifier-naming)
}
