#include "base/input_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/input_watch.h"
#include "base/spool.h"

namespace branchline {

bool is_pipe(const std::string& path) {
  std::error_code missing;
  return path == "-" || std::filesystem::is_other(path, missing);
}

// /var/tmp comes before /tmp, which is often held in memory.
int open_temporary_file() {
  const char* const chosen = std::getenv("TMPDIR");
  for (const char* folder : {chosen, "/var/tmp", "/tmp"}) {
    if (folder == nullptr || *folder == 0) continue;
    std::string path = std::string(folder) + "/branchline-XXXXXX";
    const int fd = mkostemp(path.data(), O_CLOEXEC);
    if (fd < 0) continue;
    unlink(path.c_str());
    return fd;
  }
  return -1;
}

InputFile::InputFile(const std::string& path, bool live)
    : name_(path == "-" ? "standard input" : path) {
  Descriptor source(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!source || fstat(source.get(), &status) != 0) throw system_error(name_);
  if (isatty(source.get()) != 0) throw Error("{}: is a terminal, not a recording", name_);
  InputWatch::note_input(status);
  modified_ = status.st_mtime;

  int file = source.get();
  size_ = status.st_size;
  if (!S_ISREG(status.st_mode) || lseek(file, 0, SEEK_CUR) != 0) {
    spool_ = std::make_unique<Spool>(std::move(source), name_);
    file = spool_->file();
    size_ = 0;
    growing_ = true;
    // Address space costs nothing, unless it is limited. Then the pipe is read whole.
    constexpr size_t kRoomToGrow = size_t{1} << 42;
    if (live && map(file, kRoomToGrow)) return;
    grow_to_end();
  }
  if (size_ != 0 && !map(file, size_)) throw system_error(name_);
  if (size_ != 0 && !spool_) {
    InputWatch::note_mapping(file, status, path == "-" ? "/dev/stdin" : path, map_.get());
  }
}

InputFile::InputFile(int file, size_t size, std::string name, std::time_t modified)
    : name_(std::move(name)), size_(size), modified_(modified) {
  if (size_ != 0 && !map(file, size_)) throw system_error(name_);
}

InputFile::InputFile(InputFile&&) noexcept = default;

InputFile::~InputFile() = default;

bool InputFile::map(int file, size_t size) {
  void* start = mmap(nullptr, size, PROT_READ, growing_ ? MAP_SHARED : MAP_PRIVATE, file, 0);
  if (start == MAP_FAILED) return false;
  map_ = {static_cast<uint8_t*>(start), Unmap{size}};
  return true;
}

std::chrono::nanoseconds InputFile::grow(std::chrono::nanoseconds patience) {
  const Spool::Progress progress = spool_->wait_until(Spool::Clock::now() + patience);
  if (map_ && progress.size > map_.get_deleter().size) throw Error("{}: is too long", name_);
  size_ = progress.size;
  growing_ = !progress.ended;
  return Spool::Clock::now() - progress.last_arrival;
}

void InputFile::grow_to_end() {
  while (growing_) grow(std::chrono::hours(1));
}

uint64_t InputFile::size_ago(std::chrono::nanoseconds age) const {
  return spool_->size_at(Spool::Clock::now() - age);
}

void InputFile::discard(uint64_t start, uint64_t end) const {
  if (start >= end) return;
  fallocate(spool_->file(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, end - start);
}

void InputFile::Unmap::operator()(uint8_t* start) const { munmap(start, size); }

void InputFile::release(Bytes range) const {
  const auto base = reinterpret_cast<uintptr_t>(map_.get());
  const auto from = reinterpret_cast<uintptr_t>(range.data());
  const uintptr_t start = std::max(base, from);
  const uintptr_t end = std::min(base + bytes().size(), from + range.size());
  if (start >= end) return;
  const size_t first = (start - base) / kFaultSize * kFaultSize;
  const size_t last = std::min((end - base + kFaultSize - 1) / kFaultSize * kFaultSize, size_);
  madvise(map_.get() + first, last - first, MADV_DONTNEED);
}

}  // namespace branchline
