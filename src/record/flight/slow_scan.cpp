#include "record/flight/slow_scan.h"

#include <sys/eventfd.h>
#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/task_pool.h"
#include "base/text.h"

namespace branchline::record {
namespace {

using Calls = std::vector<query::SlowCalls::Call>;

// Each batch reads the symbols and decodes the hot code anew.
constexpr uint64_t kLeastBatch = 512 << 10;
constexpr std::chrono::milliseconds kLongestWait(500);

std::string path_of(const Descriptor& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

}  // namespace

SlowScan::SlowScan(std::vector<query::CallLimit> limits, const TraceLog& log, WritePart write_part,
                   Warnings& warnings)
    : limits_(std::move(limits)),
      log_(log),
      write_part_(std::move(write_part)),
      warnings_(warnings),
      calls_(limits_),
      done_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!done_) throw system_error("cannot start decoding");
}

void SlowScan::start_if_due() {
  if (batch_.valid()) return;
  uint64_t waiting = 0;
  for (const auto& [ring, end] : log_.now().offsets) {
    waiting += end - std::min(end, TraceLog::offset_in(scanned_, ring));
  }
  if (waiting >= std::max(log_.layout().size / 4, kLeastBatch) ||
      (waiting != 0 && std::chrono::steady_clock::now() - started_ >= kLongestWait)) {
    start(false);
  }
}

void SlowScan::start(bool is_last) {
  started_ = std::chrono::steady_clock::now();
  calls_.forget_threads([&](int32_t tid) { return !log_.knows(tid); });
  if (const uint64_t dropped = log_.dropped_since(scanned_); dropped != 0) {
    skipped_ += dropped;
    calls_.forget_open_calls();
    warnings_.add(
        "--trigger-slower: trace comes faster than it can be decoded, so slow calls may be missed; "
        "trace less, with --filter or fewer timing packets");
  }
  cut_ = log_.now();
  TraceLog::Part part{log_.sync_before(scanned_), cut_};
  if (const auto time = calls_.needs_trace_from()) {
    const TraceLog::Offsets earlier = log_.sync_before(*time);
    for (auto& [ring, from] : part.from) from = std::min(from, TraceLog::offset_in(earlier, ring));
  } else if (!is_last) {
    std::erase_if(part.to.offsets, [&](const auto& ring) {
      return ring.second == TraceLog::offset_in(scanned_, ring.first);
    });
  }

  Descriptor file(memfd_create("branchline-batch", MFD_CLOEXEC));
  if (!file) throw system_error("cannot start decoding");
  perfdata::Writer writer(path_of(file), "the trace to be decoded");
  write_part_(writer, part);
  batch_ = std::async(std::launch::async, [this, is_last, file = std::move(file)] {
    Calls found;
    try {
      Warnings unheard;  // of a part, most would mislead
      query::Session session(
          {.source = {.path = path_of(file)}, .jobs = std::max(available_cores() / 2, 1U)},
          unheard);
      if (const auto* trace = session.source().trace(); trace && !trace->streams.empty()) {
        found = calls_.take(session, is_last);
      }
    } catch (const std::exception& error) {
      warnings_.add(fmt::format("--trigger-slower cannot time calls: {}", error.what()));
    }
    eventfd_write(done_.get(), 1);
    return found;
  });
}

std::optional<SlowScan::Found> SlowScan::take(bool waits) {
  if (!batch_.valid()) return std::nullopt;
  if (waits) batch_.wait();
  if (eventfd_t count = 0; eventfd_read(done_.get(), &count) != 0) return std::nullopt;
  scanned_ = cut_.offsets;
  return Found{batch_.get(), cut_};
}

void SlowScan::conclude() const {
  if (skipped_ != 0) {
    warnings_.add(fmt::format("--trigger-slower skipped {} bytes of trace", skipped_));
  }
  for (size_t index = 0; index < limits_.size(); ++index) {
    if (calls_.has_run(index)) continue;
    warnings_.add(fmt::format("--trigger-slower: no function '{}' ran, unless it was inlined",
                              printable(limits_[index].function)));
  }
}

}  // namespace branchline::record
