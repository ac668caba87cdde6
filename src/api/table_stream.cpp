// Arrow's reader pulls batches, while our queries push them. So a query runs on a thread of its
// own, and waits whenever a few batches lie ready.

#include "api/table_stream.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <new>
#include <thread>

#include "api/arrow_export.h"
#include "api/walks.h"
#include "base/error.h"

namespace branchline::api {
namespace {

struct Interrupted {};

class TableStream {
 public:
  TableStream(const tables::Table& table, std::shared_ptr<Reader> reader, TableInput input,
              int (*poll)(void*), void* state)
      : table_(table),
        reader_(std::move(reader)),
        input_(std::move(input)),
        poll_(poll),
        state_(state) {}
  TableStream(const TableStream&) = delete;
  ~TableStream() {
    stop();
    if (producer_.joinable()) producer_.join();
  }

  // After a fork, its thread and whoever holds its locks are in the parent.
  bool is_inherited() const { return producer_.joinable() && process_ != getpid(); }

  int get_schema(ArrowSchema* out) {
    return errno_of([&] { *out = arrow_schema(table_.columns); });
  }

  // A failure is final, so that no reader goes on past missing rows.
  int get_next(ArrowArray* out) {
    *out = {};
    if (failure_ != 0) return failure_;
    if (is_inherited())
      return failure_ = errno_of(
                 [] { throw Error("a reading cannot go on after a fork; start another"); });
    failure_ = errno_of([&] {
      if (std::unique_ptr<tables::Batch> batch = next()) *out = arrow_array(std::move(batch));
    });
    if (failure_ != 0) stop();
    return failure_;
  }

  const char* last_error() const { return message_.empty() ? nullptr : message_.c_str(); }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr size_t kMostReady = 4;
  static constexpr std::chrono::milliseconds kPollPeriod{50};

  int errno_of(const auto& action) noexcept {
    try {
      try {
        action();
        return 0;
      } catch (const Interrupted&) {
        message_ = "interrupted";
        return EINTR;
      } catch (const std::bad_alloc&) {
        throw;
      } catch (const std::exception& error) {
        message_ = printable(error.what());
        return dynamic_cast<const UsageError*>(&error) != nullptr ? EINVAL : EIO;
      }
    } catch (...) {
      message_ = "out of memory";  // short enough to need none
      return ENOMEM;
    }
  }

  // Null at the end.
  std::unique_ptr<tables::Batch> next() {
    interrupts_before_ = reader_->interrupts;
    if (!producer_.joinable()) {
      process_ = getpid();
      producer_ = std::thread([this] { produce(); });
      next_poll_ = Clock::now() + kPollPeriod;
    }
    for (;;) {
      if (Clock::now() >= next_poll_) poll();
      std::unique_lock lock(mutex_);
      if (!changed_.wait_until(lock, next_poll_, [&] { return !ready_.empty() || has_ended_; })) {
        continue;
      }
      if (ready_.empty()) break;
      std::unique_ptr<tables::Batch> batch = std::move(ready_.front());
      ready_.pop_front();
      changed_.notify_all();
      return batch;
    }
    poll();
    if (thrown_) std::rethrow_exception(thrown_);
    return nullptr;
  }

  void poll() {
    if (poll_ != nullptr && std::this_thread::get_id() == maker_ && poll_(state_) != 0) {
      throw Interrupted();
    }
    if (reader_->interrupts != interrupts_before_) throw Interrupted();
    next_poll_ = Clock::now() + kPollPeriod;
  }

  void stop() {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
    changed_.notify_all();
  }

  void produce() noexcept {
    try {
      read();
    } catch (...) {
      thrown_ = std::current_exception();
    }
    const std::lock_guard lock(mutex_);
    has_ended_ = true;
    changed_.notify_all();
  }

  void read() {
    const InputWatch::Scope scope(&reader_->watch);
    perf_compat::samples::SampleOptions options = input_.options_to_reopen();
    options.on_progress = [this](std::optional<double> /*share_done*/) {
      if (is_stopping_) throw Stopped();
    };
    InputWatch::verify();
    tables::TableReader reading(table_, options, reader_->warnings);
    const engine::Statistics statistics = reading.read([this](auto batch) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return ready_.size() < kMostReady || is_stopping_; });
      if (is_stopping_) throw Stopped();
      ready_.push_back(std::move(batch));
      changed_.notify_all();
    });
    InputWatch::verify();
    reading.session().images().warn_about_missing();
    reading.session().warn_about_losses(statistics, reading.lists_gaps(statistics));
  }

  const tables::Table& table_;
  std::shared_ptr<Reader> reader_;
  TableInput input_;

  // The reader's own.
  int (*poll_)(void*);
  void* state_;
  std::thread::id maker_ = std::this_thread::get_id();
  Clock::time_point next_poll_;
  uint32_t interrupts_before_ = 0;
  int failure_ = 0;
  std::string message_;
  std::thread producer_;
  pid_t process_ = 0;  // that started it

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::unique_ptr<tables::Batch>> ready_;
  std::atomic<bool> is_stopping_ = false;
  bool has_ended_ = false;
  std::exception_ptr thrown_;  // to be read only once it has ended
};

TableStream& stream_in(ArrowArrayStream* stream) {
  return *static_cast<TableStream*>(stream->private_data);
}

}  // namespace

ArrowArrayStream stream_of(const tables::Table& table, std::shared_ptr<Reader> reader,
                           TableInput input, int (*poll)(void*), void* state) {
  using Stream = ArrowArrayStream;
  return {
      .get_schema = [](Stream* own, ArrowSchema* out) { return stream_in(own).get_schema(out); },
      .get_next = [](Stream* own, ArrowArray* out) { return stream_in(own).get_next(out); },
      .get_last_error = [](Stream* own) { return stream_in(own).last_error(); },
      .release =
          [](Stream* own) {
            if (!stream_in(own).is_inherited()) delete &stream_in(own);
            own->release = nullptr;
          },
      .private_data = new TableStream(table, std::move(reader), std::move(input), poll, state)};
}

}  // namespace branchline::api
