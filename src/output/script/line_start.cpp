#include "output/script/line_start.h"

#include <array>

#include "base/text.h"
#include "output/records/sample_fields.h"

namespace branchline::output::script {
namespace {

using enum Field;

void append_who(std::string& out, const analysis::Sample& sample, const Layout& layout,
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

void LineStart::rebuild(const analysis::Sample& sample, const Layout& layout, const Who& who) {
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
  who_ = who;
  time_ = sample.time;
  period_ = sample.period;
}

void LineStart::append_for_record(std::string& out, const analysis::Sample& sample,
                                  const Layout& layout, perfdata::RecordType type) {
  append_who(out, sample, layout, type);
  if (layout.has(kTime)) append_time(out, sample.time);
}

// With cycle-accurate trace this runs for most lines, so it writes the digits itself.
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
  char* at = text.end();
  *--at = ' ';
  *--at = ':';
  uint32_t fraction = time % 1'000'000'000 / (settings_.nanoseconds ? 1 : 1000);
  for (int i = settings_.nanoseconds ? 9 : 6; i > 0; --i, fraction /= 10) {
    *--at = static_cast<char>('0' + fraction % 10);
  }
  *--at = '.';
  const char* const point = at;
  for (uint64_t seconds = time / 1'000'000'000; seconds != 0 || at == point; seconds /= 10) {
    *--at = static_cast<char>('0' + seconds % 10);
  }
  while (point - at < kSecondsWidth) *--at = ' ';
  out.append(at, text.end() - at);
}

}  // namespace branchline::output::script
