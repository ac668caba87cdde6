#include "base/spool.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <vector>

#include "base/error.h"
#include "base/input_file.h"
#include "base/write_all.h"

namespace branchline {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kFailure = "cannot keep piped input in a temporary file ($TMPDIR)";

}  // namespace

Spool::Spool(Descriptor source, std::string name)
    : source_(std::move(source)),
      file_(open_temporary_file()),
      stop_(eventfd(0, EFD_CLOEXEC)),
      name_(std::move(name)) {
  if (!file_ || !stop_) throw system_error(kFailure);
  thread_ = std::thread([this] {
    std::exception_ptr failure;
    try {
      copy();
    } catch (...) {
      failure = std::current_exception();
    }
    const std::lock_guard lock(mutex_);
    failure_ = failure;
    progress_.ended = true;
    ended_.notify_all();
  });
}

Spool::~Spool() {
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

void Spool::copy() {
  constexpr int kBufferSize = 1 << 20;
  fcntl(source_.get(), F_SETPIPE_SZ, kBufferSize);  // fewer wake-ups, where it is allowed
  std::vector<uint8_t> buffer(kBufferSize);
  std::array<pollfd, 2> files = {{{source_.get(), POLLIN}, {stop_.get(), POLLIN}}};
  for (;;) {
    if (poll(files.data(), files.size(), -1) < 0) continue;
    if (files[1].revents != 0) return;
    const ssize_t size = read(source_.get(), buffer.data(), buffer.size());
    if (size == 0) return;
    if (size < 0 && errno != EINTR && errno != EAGAIN) throw system_error(name_);
    if (size < 0) continue;
    if (!write_all(file_.get(), Bytes(buffer).first(size))) throw system_error(kFailure);
    note_arrival(size);
  }
}

void Spool::note_arrival(size_t size) {
  constexpr size_t kMostNotes = 200;
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = Clock::now();
  if (past_.empty() || now - past_.back().last_arrival > 50ms) past_.push_back(progress_);
  if (past_.size() > kMostNotes) past_.pop_front();
  progress_.size += size;
  progress_.last_arrival = now;
}

Spool::Progress Spool::wait_until(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  ended_.wait_until(lock, deadline, [this] { return progress_.ended; });
  if (failure_) std::rethrow_exception(failure_);
  return progress_;
}

uint64_t Spool::size_at(Clock::time_point time) {
  const std::lock_guard lock(mutex_);
  if (progress_.last_arrival <= time) return progress_.size;
  const auto later = std::find_if(past_.begin(), past_.end(),
                                  [&](const Progress& note) { return note.last_arrival > time; });
  return later == past_.begin() ? 0 : std::prev(later)->size;
}

}  // namespace branchline
