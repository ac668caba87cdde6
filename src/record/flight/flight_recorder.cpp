#include "record/flight/flight_recorder.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace branchline::record {
namespace {

using Cause = perfdata::Trigger::Cause;

// A trigger that fires all the time must not take the disk from the program.
constexpr double kBurst = 256 << 20;
constexpr double kBytesPerSecond = 32 << 20;
constexpr uint64_t kLeastCharge = 256 << 10;

}  // namespace

FlightRecorder::FlightRecorder(const Settings& settings, TraceLog::Layout layout, Frame frame,
                               Warnings& warnings)
    : settings_(*settings.flight),
      frame_(std::move(frame)),
      warnings_(warnings),
      log_(std::move(layout)),
      files_(settings.path, settings_.most_files),
      allowance_(kBurst) {
  if (settings_.slower.empty()) return;
  std::vector<query::CallLimit> limits;
  limits.reserve(settings_.slower.size());
  for (const auto& [function, time] : settings_.slower) limits.push_back({function, time});
  const auto write_batch = [this](perfdata::Writer& writer, const TraceLog::Part& part) {
    write_part(writer, part, nullptr);
  };
  scan_.emplace(std::move(limits), log_, write_batch, warnings);
}

void FlightRecorder::keep(perfdata::Trigger trigger) {
  offer({std::move(trigger), log_.now(), log_.added()});
}

// Of the triggers that have to wait, the newest gets a file; but a slow call gives way only to a
// slower one.
void FlightRecorder::offer(Moment moment) {
  const auto length = [](const perfdata::Trigger& trigger) {
    return trigger.cause == Cause::kSlowCall ? trigger.time - trigger.start : 0;
  };
  const Cause cause = moment.trigger.cause;
  if (cause == Cause::kCrash || cause == Cause::kEnd || cause == Cause::kUser || may_write()) {
    if (const auto earlier = std::exchange(waiting_, std::nullopt)) write(*earlier);
    return write(moment);
  }
  if (waiting_) ++kept_.passed_over;
  if (!waiting_ || length(moment.trigger) >= length(waiting_->trigger)) {
    waiting_ = std::move(moment);
  }
}

bool FlightRecorder::may_write() {
  const auto now = std::chrono::steady_clock::now();
  const std::chrono::duration<double> passed = now - std::exchange(allowed_at_, now);
  allowance_ = std::min(allowance_ + passed.count() * kBytesPerSecond, kBurst);
  return allowance_ > 0;
}

// A slow call's file leaves out the slow call before, which `latency` might explain instead.
TraceLog::Offsets FlightRecorder::start_of(const Moment& moment) {
  const perfdata::Trigger& trigger = moment.trigger;
  if (trigger.cause != Cause::kSlowCall) {
    return log_.window_before(moment.cut, log_.sync_before(moment.cut.offsets));
  }
  const TraceLog::Offsets needed = log_.sync_before(trigger.start);
  TraceLog::Offsets from = log_.window_before(moment.cut, needed);
  const uint64_t earlier_end = std::exchange(last_slow_end_, trigger.time);
  const TraceLog::Cut earlier = log_.cut_after(earlier_end, moment.cut);
  for (auto& [ring, offset] : from) {
    if (earlier_end != 0) offset = std::max(offset, TraceLog::offset_in(earlier.offsets, ring));
    offset = std::min(offset, TraceLog::offset_in(needed, ring));
  }
  if (log_.lacks(trigger.tid, trigger.start, from)) {
    warnings_.add(fmt::format("a slow call of {} began before the oldest trace; keep more with -m",
                              printable(trigger.name)));
  }
  return from;
}

// A full disk is no reason to end the program.
void FlightRecorder::write(const Moment& moment) {
  try {
    uint64_t trace_bytes = 0;
    const std::string name = files_.add([&](perfdata::Writer& writer) {
      trace_bytes =
          write_part(writer, {.from = start_of(moment), .to = moment.cut, .flags_holes = true},
                     &moment.trigger);
    });
    ++kept_.snapshots;
    kept_.trace_bytes += trace_bytes;
    kept_.file_size += files_.last_size();
    if (settings_.on_kept) settings_.on_kept(name, moment.trigger);
  } catch (const Error& error) {
    const std::string_view text = error.what();
    warnings_.add(fmt::format("a trigger's trace could not be kept{}",
                              text.substr(std::min(text.rfind(':'), text.size()))));
  }
  allowance_ -= static_cast<double>(std::max(files_.last_size(), kLeastCharge));
}

uint64_t FlightRecorder::write_part(perfdata::Writer& writer, const TraceLog::Part& part,
                                    const perfdata::Trigger* trigger) const {
  frame_.begin(writer);
  if (trigger != nullptr) log_.write(writer, *trigger);
  const uint64_t trace_bytes = log_.write(writer, part);
  frame_.finish(writer);
  return trace_bytes;
}

void FlightRecorder::take_slow_calls(bool waits) {
  const auto found = scan_->take(waits);
  if (!found) return;
  for (const query::SlowCalls::Call& call : found->calls) {
    offer({{.cause = Cause::kSlowCall,
            .pid = call.pid,
            .tid = call.tid,
            .start = call.start,
            .time = call.end,
            .name = settings_.slower[call.limit].first},
           log_.cut_after(call.end, found->cut),
           log_.added()});
  }
}

void FlightRecorder::advance(bool waits) {
  if (scan_) {
    take_slow_calls(false);
    scan_->start_if_due();
    if (waits) take_slow_calls(true);
  }
  if (waiting_ && (may_write() || log_.added() - waiting_->logged > 2 * log_.layout().size)) {
    write(*std::exchange(waiting_, std::nullopt));
  }
  log_.tidy(waiting_ ? &waiting_->cut.offsets : scan_ ? &scan_->scanned() : nullptr);
}

Kept FlightRecorder::finish() {
  if (scan_) {
    take_slow_calls(true);
    scan_->start_last();
    take_slow_calls(true);
    scan_->conclude();
  }
  if (const auto last = std::exchange(waiting_, std::nullopt)) write(*last);
  kept_.deleted = files_.series().deleted();
  return kept_;
}

}  // namespace branchline::record
