#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "perf_compat/samples/sample.h"
#include "perf_compat/script/settings.h"

namespace branchline::perf_compat::script {

// The start of a line: who, where and when, and for a sample its period and event. It is rebuilt
// only as far as it changed, which in a trace is seldom.
class LineStart {
 public:
  explicit LineStart(const Settings& settings) : settings_(settings) {}

  struct Times {
    uint64_t first = 0;
    uint64_t count = 0;

    bool contain(uint64_t time) const { return time - first < count; }
  };

  // There is room to overrun the text with a wide copy.
  std::string_view of_sample(const samples::Sample& sample, const Layout& layout) {
    const Who who = who_of(sample, layout);
    if (who != who_ || sample.period != period_) {
      rebuild(sample, layout, who);
    } else if (!times_.contain(sample.time)) {
      change_time(sample, layout);
    }
    return text_;
  }
  // Those at which the last sample would have had the same text.
  Times times() const { return times_; }

  void append_for_record(std::string& out, const samples::Sample& sample, const Layout& layout,
                         perfdata::RecordType type);

 private:
  struct Who {
    const Layout* layout = nullptr;
    const void* comm = nullptr;  // where the name is kept, which identifies it
    int32_t pid = 0;
    int32_t tid = 0;
    int32_t cpu = 0;
    uint16_t misc = 0;

    bool operator==(const Who&) const = default;
  };

  static Who who_of(const samples::Sample& sample, const Layout& layout) {
    const void* comm = sample.thread->comm.data();
    return {&layout, comm, sample.pid, sample.tid, sample.cpu, sample.misc};
  }
  bool is_relative() const { return settings_.time_base != Settings::TimeBase::kClock; }

  void rebuild(const samples::Sample& sample, const Layout& layout, const Who& who);
  void change_time(const samples::Sample& sample, const Layout& layout);
  void append_time(std::string& out, uint64_t time);
  void write_fraction(char* end, uint32_t nanoseconds) const;
  Times times_like(uint64_t time) const;

  const Settings& settings_;
  std::string text_;
  Who who_;
  size_t who_size_ = 0;
  Times times_;
  uint64_t period_ = 0;
  std::string what_;
  std::optional<uint64_t> time_origin_;
};

}  // namespace branchline::perf_compat::script
