#include "record/copiers.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "record/host.h"

namespace branchline::record {
namespace {

// A write is two or three times as fast as a mapping, but a file takes only one at a time.
constexpr int kMostWriters = 2;
constexpr size_t kSlice = 1 << 20;
constexpr size_t kWorthWaking = 256 << 10;

bool write_at(int file, Bytes bytes, uint64_t place) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(file, bytes.data(), bytes.size(), static_cast<off_t>(place));
    if (written < 0) return false;
    bytes = bytes.subspan(written);
    place += written;
  }
  return true;
}

// The pages are asked for first, so that a full disk is an error and not a signal.
bool copy_by_mapping(int file, Bytes bytes, uint64_t place) {
  const size_t lead = place % page_size();
  const size_t size = lead + bytes.size();
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file,
                     static_cast<off_t>(place - lead));
  if (pages == MAP_FAILED) return false;
  const bool has_room = madvise(pages, size, MADV_POPULATE_WRITE) == 0;
  if (has_room) std::memcpy(static_cast<uint8_t*>(pages) + lead, bytes.data(), bytes.size());
  munmap(pages, size);
  return has_room;
}

void bind_to(const std::vector<int32_t>& cpus) {
  cpu_set_t set{};
  for (const int32_t cpu : cpus) CPU_SET(cpu, &set);
  if (!cpus.empty()) sched_setaffinity(0, sizeof set, &set);
}

}  // namespace

// A ring that the layout does not name goes to each thread in turn.
Copiers::Copiers(const std::vector<ThreadCpus>& layout,
                 const std::vector<EventSet::Buffer>& buffers)
    : copiers_(layout.size()) {
  for (const EventSet::Buffer& buffer : buffers) {
    const auto named = std::ranges::find_if(layout, [&](const ThreadCpus& one) {
      return std::ranges::binary_search(one.rings, buffer.place.cpu);
    });
    const size_t index =
        named != layout.end() ? named - layout.begin() : copier_of_.size() % layout.size();
    Copier& copier = copiers_[index];
    copier.buffers.push_back(copier_of_.size());
    copier_of_.push_back(index);
    if (copier.thread.joinable()) continue;
    copier.is_bound = !layout[index].affinity.empty();
    copier.thread = std::thread(
        [this, &copier, affinity = layout[index].affinity] { serve(copier, affinity); });
  }
}

Copiers::~Copiers() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  for (Copier& copier : copiers_) {
    copier.asked.notify_one();
    if (copier.thread.joinable()) copier.thread.join();
  }
}

void Copiers::add(size_t buffer, Piece piece) {
  copiers_[copier_of_[buffer]].pieces.push_back(std::move(piece));
}

// The calling thread takes the shares that are not worth waking another for: the small ones, and as
// many large ones as would only take turns to write, unless those have their own CPUs.
bool Copiers::run(int file, uint64_t file_size, Release release) {
  std::vector<Copier*> own;
  std::vector<Copier*> others;
  for (Copier& copier : copiers_) {
    size_t size = 0;
    for (const Piece& piece : copier.pieces) size += piece.bytes.size();
    (size >= kWorthWaking ? others : own).push_back(&copier);
  }
  if (others.size() <= kMostWriters && std::ranges::none_of(others, &Copier::is_bound)) {
    own.insert(own.begin(), others.begin(), others.end());
    others.clear();
  }
  file_ = file;
  release_ = std::move(release);
  if (!others.empty()) {
    if (ftruncate(file, static_cast<off_t>(file_size)) != 0 && errno != EINVAL) return false;
    mappable_ = Descriptor(open(fmt::format("/proc/self/fd/{}", file).c_str(), O_RDWR | O_CLOEXEC));
  }
  std::unique_lock lock(mutex_);
  busy_ = others.size();
  for (Copier* copier : others) copier->is_asked = true;
  lock.unlock();
  for (Copier* copier : others) copier->asked.notify_one();
  int error = 0;
  for (Copier* copier : own) error = std::max(error, copy(*copier));

  lock.lock();
  finished_.wait(lock, [this] { return busy_ == 0; });
  mappable_ = Descriptor();
  errno = std::max(error, error_);
  return errno == 0;
}

void Copiers::serve(Copier& copier, const std::vector<int32_t>& affinity) {
  bind_to(affinity);
  std::unique_lock lock(mutex_);
  for (;;) {
    copier.asked.wait(lock, [&] { return copier.is_asked || is_stopping_; });
    if (!std::exchange(copier.is_asked, false)) return;
    lock.unlock();
    const int error = copy(copier);
    lock.lock();
    if (error != 0) error_ = error;
    if (--busy_ == 0) finished_.notify_one();
  }
}

// The head comes last, so that a reader of a killed recording stops at a piece that is not whole.
int Copiers::copy(Copier& copier) {
  for (const auto& [place, head, bytes] : std::exchange(copier.pieces, {})) {
    const uint64_t first = place + head.size();
    if (!copy(bytes.first, first) || !copy(bytes.second, first + bytes.first.size()) ||
        !write_at(file_, head, place)) {
      return errno;
    }
  }
  for (const size_t buffer : copier.buffers) release_(buffer);
  return 0;
}

// Whoever would have to wait long for its turn to write copies into a mapping instead.
bool Copiers::copy(Bytes bytes, uint64_t place) {
  while (!bytes.empty()) {
    const Bytes slice = bytes.first(std::min(bytes.size(), kSlice));
    if (writers_ < kMostWriters || !copy_by_mapping(mappable_.get(), slice, place)) {
      ++writers_;
      const bool is_written = write_at(file_, slice, place);
      --writers_;
      if (!is_written) return false;
    }
    bytes = bytes.subspan(slice.size());
    place += slice.size();
  }
  return true;
}

}  // namespace branchline::record
