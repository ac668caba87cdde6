#include "api/private_copies.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>

#include <cerrno>
#include <new>

#include "base/input_file.h"

namespace branchline::api {
namespace {

// Others need the disk too, and passing the process's limit would raise a signal.
bool has_room(int store, uint64_t end, uint64_t size) {
  struct statvfs disk{};
  rlimit limit{};
  return fstatvfs(store, &disk) == 0 && size <= disk.f_bavail * disk.f_frsize / 2 &&
         getrlimit(RLIMIT_FSIZE, &limit) == 0 && end + size <= limit.rlim_cur;
}

// Where the file system can, the first call shares the blocks. A file that has shrunk ends early.
bool copy(int file, int store, off_t size) {
  for (off_t done = 0; done < size;) {
    ssize_t count = copy_file_range(file, &done, store, nullptr, size - done, 0);
    if (count <= 0) count = sendfile(store, file, &done, size - done);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return false;
  }
  return true;
}

}  // namespace

std::optional<off_t> PrivateCopies::add(int file, off_t size) {
  constexpr off_t kLargestPage = 64 << 10;
  const off_t room = (size + kLargestPage - 1) / kLargestPage * kLargestPage;
  if (!store_) store_ = Descriptor(open_temporary_file());
  const int store = store_.get();
  if (!store_ || !has_room(store, end_, room)) return std::nullopt;
  const bool copied = lseek(store, end_, SEEK_SET) == end_ && copy(file, store, size);
  if (ftruncate(store, copied ? end_ + room : end_) != 0 || !copied) return std::nullopt;
  return std::exchange(end_, end_ + room);
}

bool PrivateCopies::replace(int file, const struct stat& status, void* start) {
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] =
      offsets_.try_emplace({status.st_dev, status.st_ino, status.st_size, status.st_mtim.tv_sec,
                            status.st_mtim.tv_nsec});
  if (is_new) entry->second = add(file, status.st_size);
  if (!entry->second) return false;
  if (mmap(start, status.st_size, PROT_READ, MAP_PRIVATE | MAP_NORESERVE | MAP_FIXED, store_.get(),
           *entry->second) == MAP_FAILED) {
    throw std::bad_alloc();
  }
  return true;
}

}  // namespace branchline::api
