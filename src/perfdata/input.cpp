#include "perfdata/input.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <optional>
#include <vector>

#include "base/error.h"

namespace branchline::perfdata {
namespace {

class Descriptor {
 public:
  Descriptor(int fd, std::string_view name) : fd_(fd) {
    if (fd < 0) throw system_error(name);
  }
  Descriptor(const Descriptor&) = delete;
  ~Descriptor() { close(fd_); }

  int get() const { return fd_; }

 private:
  int fd_;
};

constexpr std::string_view kSpoolFailure = "cannot keep piped input in a temporary file ($TMPDIR)";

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

void spool(int from, int to, std::string_view name) {
  constexpr int kBufferSize = 1 << 20;
  fcntl(from, F_SETPIPE_SZ, kBufferSize);  // fewer wake-ups, where it is allowed
  std::vector<char> buffer(kBufferSize);
  while (const ssize_t size = read(from, buffer.data(), buffer.size())) {
    if (size < 0 && errno != EINTR) throw system_error(name);
    for (ssize_t done = 0; done < size;) {
      const ssize_t written = write(to, buffer.data() + done, size - done);
      if (written < 0 && errno != EINTR) throw system_error(kSpoolFailure);
      done += std::max<ssize_t>(written, 0);
    }
  }
}

}  // namespace

Input::Input(const std::string& path) : name_(path == "-" ? "standard input" : path) {
  const Descriptor source(
      path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC), name_);
  if (isatty(source.get()) != 0) throw Error("{}: is a terminal, not a recording", name_);
  struct stat status{};
  if (fstat(source.get(), &status) != 0) throw system_error(name_);
  modified_ = status.st_mtime;

  std::optional<Descriptor> copy;
  if (!S_ISREG(status.st_mode) || lseek(source.get(), 0, SEEK_CUR) != 0) {
    copy.emplace(open_temporary_file(), kSpoolFailure);
    spool(source.get(), copy->get(), name_);
    status.st_size = lseek(copy->get(), 0, SEEK_CUR);
  }
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return;
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, copy ? copy->get() : source.get(), 0);
  if (start == MAP_FAILED) throw system_error(name_);
  map_ = {static_cast<uint8_t*>(start), Unmap{size}};
}

void Input::Unmap::operator()(uint8_t* start) const { munmap(start, size); }

void Input::release(Bytes range) const {
  static const auto page_size = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const auto base = reinterpret_cast<uintptr_t>(map_.get());
  const auto from = reinterpret_cast<uintptr_t>(range.data());
  const uintptr_t start = std::max(base, from);
  const uintptr_t end = std::min(base + bytes().size(), from + range.size());
  if (start >= end) return;
  const uintptr_t page = start & ~(page_size - 1);
  madvise(reinterpret_cast<void*>(page), end - page, MADV_DONTNEED);
}

}  // namespace branchline::perfdata
