#include "base/contents.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <new>

#include "base/descriptor.h"
#include "base/input_watch.h"

namespace branchline {
namespace {

// The kernel's files state no size. The largest, kallsyms, has some tens of megabytes.
constexpr size_t kMostCopied = size_t{256} << 20;

std::shared_ptr<const Contents> mapped(int file, uint64_t offset, uint64_t size, std::string path) {
  void* start = nullptr;
  if (size != 0) start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_NORESERVE, file, offset);
  if (start == MAP_FAILED) return nullptr;
  return std::make_shared<Contents>(static_cast<uint8_t*>(start), size, true, std::move(path));
}

std::shared_ptr<const Contents> copied(const void* bytes, size_t size, std::string path) {
  void* start = nullptr;
  if (size != 0) {
    start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) throw std::bad_alloc();
    std::memcpy(start, bytes, size);
  }
  return std::make_shared<Contents>(static_cast<uint8_t*>(start), size, false, std::move(path));
}

std::shared_ptr<const Contents> read_whole(int file, const std::string& path) {
  constexpr size_t kStep = 1 << 16;
  std::string text;
  for (size_t size = 0; size <= kMostCopied;) {
    text.resize(size + kStep);
    const ssize_t count = read(file, text.data() + size, kStep);
    if (count == 0) return copied(text.data(), size, path);
    if (count < 0 && errno != EINTR) break;
    if (count > 0) size += count;
  }
  return nullptr;
}

// Merely opening a device or a FIFO has effects.
Descriptor open_regular(const std::string& path, struct stat& status) {
  InputWatch::note_search(path);
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return Descriptor();
  InputWatch::note_input(status);
  Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  return file && fstat(file.get(), &status) == 0 ? std::move(file) : Descriptor();
}

}  // namespace

std::shared_ptr<const Contents> Contents::open(const std::string& path) {
  if (auto stored = open_stored(path); stored != nullptr && stored->size_ != 0) return stored;
  struct stat status = {};
  const Descriptor file = open_regular(path, status);
  if (!file || static_cast<size_t>(status.st_size) > kMostCopied) return nullptr;
  return read_whole(file.get(), path);
}

std::shared_ptr<const Contents> Contents::open_named(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0 || !S_ISFIFO(status.st_mode)) return open(path);
  const Descriptor pipe(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return pipe ? read_whole(pipe.get(), path) : nullptr;
}

std::shared_ptr<const Contents> Contents::open_stored(const std::string& path) {
  struct stat status = {};
  const Descriptor file = open_regular(path, status);
  auto contents = file ? mapped(file.get(), 0, status.st_size, path) : nullptr;
  if (contents != nullptr && contents->size_ != 0) {
    InputWatch::note_mapping(file.get(), status, path, contents->start_);
  }
  return contents;
}

std::shared_ptr<const Contents> Contents::map(int file, uint64_t offset, uint64_t size) {
  return mapped(file, offset, size, {});
}

std::shared_ptr<const Contents> Contents::copy(Bytes bytes) {
  return copied(bytes.data(), bytes.size(), {});
}

Contents::~Contents() {
  if (size_ != 0) munmap(start_, size_);
}

void Contents::release() const {
  if (from_file_ && size_ != 0) madvise(start_, size_, MADV_DONTNEED);
}

}  // namespace branchline
