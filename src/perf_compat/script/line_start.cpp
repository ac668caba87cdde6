#include "perf_compat/script/line_start.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/text.h"
#include "base/wide_copy.h"
#include "perf_compat/records/sample_fields.h"

namespace branchline::perf_compat::script {
namespace {

using enum Field;

constexpr uint64_t kSecond = 1'000'000'000;
constexpr uint64_t kMicrosecond = 1000;
constexpr std::string_view kAfterTime = ": ";

// Three digits for each number below 1000.
constexpr auto kDigits = [] {
  std::array<std::array<char, 3>, 1000> digits{};
  for (int i = 0; i < 1000; ++i) {
    for (int place = 2, rest = i; place >= 0; --place, rest /= 10) {
      digits[i][place] = static_cast<char>('0' + rest % 10);
    }
  }
  return digits;
}();

void append_who(std::string& out, const samples::Sample& sample, const Layout& layout,
                perfdata::RecordType type) {
  if (layout.has(kComm)) {
    append_right(out, sample.thread->comm, layout.shows_callchain ? 0 : 16);
    out += ' ';
  }
  if (layout.has(kPid) && layout.has(kTid)) {
    append(out, "{:5}/{:<5} ", sample.pid, sample.tid);
  } else if (layout.has(kPid) || layout.has(kTid)) {
    append(out, "{:5} ", layout.has(kPid) ? sample.pid : sample.tid);
  }
  if (layout.has(kCpu)) append(out, "[{:03}] ", sample.cpu);
  if (layout.has(kMisc)) append_misc(out, sample.misc, type);
}

}  // namespace

void LineStart::rebuild(const samples::Sample& sample, const Layout& layout, const Who& who) {
  if (who != who_ || sample.period != period_) {
    what_.clear();
    if (layout.has(kPeriod)) append(what_, "{:10} ", sample.period);
    if (layout.has(kEvent)) what_.append(layout.name).append(": ");
  }
  if (who != who_) {
    text_.clear();
    append_who(text_, sample, layout, perfdata::RecordType::kSample);
    who_size_ = text_.size();
  }
  text_.resize(who_size_);
  if (layout.has(kTime)) append_time(text_, sample.time);
  text_ += what_;
  if (text_.capacity() < text_.size() + wide::kOverrun)
    text_.reserve(text_.size() + wide::kOverrun);
  who_ = who;
  times_ = layout.has(kTime) ? times_like(sample.time) : Times{0, UINT64_MAX};
  period_ = sample.period;
}

// With cycle-accurate trace this runs for most lines, so it changes only the digits.
void LineStart::change_time(const samples::Sample& sample, const Layout& layout) {
  if (!layout.has(kTime) || is_relative() || sample.time / kSecond != times_.first / kSecond) {
    return rebuild(sample, layout, who_);
  }
  write_fraction(&text_[text_.size() - what_.size() - kAfterTime.size()], sample.time % kSecond);
  times_ = times_like(sample.time);
}

LineStart::Times LineStart::times_like(uint64_t time) const {
  if (is_relative()) return {};
  if (settings_.nanoseconds) return {time, 1};
  const uint64_t first = time - time % kMicrosecond;
  return {first, std::min(kMicrosecond - 1, UINT64_MAX - first) + 1};
}

void LineStart::write_fraction(char* end, uint32_t nanoseconds) const {
  const auto prepend = [&end](uint32_t number) { std::memcpy(end -= 3, &kDigits[number], 3); };
  if (settings_.nanoseconds) prepend(nanoseconds % 1000);
  prepend(nanoseconds / 1000 % 1000);
  prepend(nanoseconds / 1'000'000);
}

void LineStart::append_for_record(std::string& out, const samples::Sample& sample,
                                  const Layout& layout, perfdata::RecordType type) {
  append_who(out, sample, layout, type);
  if (layout.has(kTime)) append_time(out, sample.time);
}

void LineStart::append_time(std::string& out, uint64_t time) {
  if (is_relative()) {
    const uint64_t origin = time_origin_.value_or(time);
    if (time != 0 &&
        (!time_origin_ || settings_.time_base == Settings::TimeBase::kPreviousSample)) {
      time_origin_ = time;
    }
    time -= origin;
  }
  constexpr int kSecondsWidth = 5;
  std::array<char, 32> text;
  char* at = text.end() - kAfterTime.size();
  kAfterTime.copy(at, kAfterTime.size());
  write_fraction(at, time % kSecond);
  at -= settings_.nanoseconds ? 9 : 6;
  *--at = '.';
  const char* const point = at;
  for (uint64_t seconds = time / kSecond; seconds != 0 || at == point; seconds /= 10) {
    *--at = static_cast<char>('0' + seconds % 10);
  }
  while (point - at < kSecondsWidth) *--at = ' ';
  out.append(at, text.end() - at);
}

}  // namespace branchline::perf_compat::script
