#include "output/check/check.h"

#include <cmath>

#include "base/text.h"
#include "output/json.h"

namespace branchline::output::check {

using trace::ErrorCode;

Verdict::Verdict(const query::Health& health, const input::Source& source)
    : health_(health),
      has_trace_(source.trace() != nullptr &&
                 source.trace()->content == input::TraceSource::Content::kFlow),
      advice_(source.format() != nullptr ? source.format()->advice : input::Format::Advice()),
      clock_(query::calls::clock_of(source)) {
  for (const auto& [problem, count] : health.missing) {
    const size_t advice = problem.rfind("; ");
    const bool other_build = problem.find("is another build") != problem.npos;
    add(other_build ? "mismatched_binary" : "missing_binary", 1, problem.substr(0, advice),
        problem.substr(advice + 2));
  }
  for (const auto& [code, count] : health.errors) add_error(code, count);
  add("break", health.breaks,
      counted(health.breaks, "break") + " between snapshots or samples of trace",
      "record without --snapshot and --aux-sample, or with a larger buffer: -m,64M");
  const engine::Gaps& gaps = health.statistics.gaps;
  add("guest", gaps.in_guests,
      fmt::format("{} of the trace's bytes are a guest's, whose code is not decoded",
                  query::share_lost(gaps.guest_bytes, health.statistics.trace_bytes)),
      "record inside the guest");
  add("endless_loop", gaps.endless_loops,
      counted(gaps.endless_loops, "interrupt") +
          " found the program in an endless loop, whose turns the trace does not count",
      "give the loop a condition: Intel PT says nothing of direct jumps");
  add_recorded_losses();
  add("cut_short", health.cut_short ? 1 : 0,
      "the file is cut short, or its recorder did not finish",
      "copy it again, or stop the recorder with Ctrl-C and let it finish; "
      "'branchline repair' makes what is left readable for perf");
  const uint64_t run = health.losses.instructions_run.value_or(0);
  add("uncounted", problems_.empty() && run > health.instructions ? run - health.instructions : 0,
      "fewer instructions were decoded than ran", "record with times, and with build IDs");
  const bool traced = source.trace() != nullptr ? has_trace_ : source.has_trace();
  add("no_trace", traced && health.instructions == 0 && problems_.empty() ? 1 : 0,
      "no instruction was decoded",
      "widen --time, --pid, --tid and -C, or the recording's --filter");
}

void Verdict::add(std::string_view kind, uint64_t count, std::string what, std::string fix) {
  if (count != 0) problems_.push_back({kind, count, std::move(what), std::move(fix)});
}

void Verdict::add_recorded_losses() {
  const query::Losses& losses = health_.losses;
  add_error(ErrorCode::kLostData, losses.truncations);
  add("partial", losses.partial_buffers,
      counted(losses.partial_buffers, "trace buffer") + " with holes, by the kernel's word",
      std::string(advice_.for_holes));
  add("collision", losses.collisions,
      counted(losses.collisions, "collision") + ": the hardware dropped samples or overwrote trace",
      "record with a longer period (-c), or a larger buffer: -m,64M");
  add("lost_records", losses.records,
      counted(losses.records, "record") + " lost, so threads and maps may be wrong",
      "record with a larger ring: -m 16M");
  add("lost_samples", losses.samples, counted(losses.samples, "sample") + " lost",
      "record with a larger ring (-m 16M) or a lower rate (-F)");
  add("throttled", losses.throttles,
      counted(losses.throttles, "time") + " the kernel stopped sampling, as samples came too fast",
      "record with a lower rate (-F)");
  add("guest", losses.guest_samples,
      counted(losses.guest_samples, "sample") + " in guests, which no command shows",
      "record inside the guest");
  for (const auto& [message, count] : losses.not_recorded) {
    add("not_recorded", count, message, "emulation has this limit, and trace hardware has not");
  }
}

void Verdict::add_error(ErrorCode code, uint64_t count) {
  const auto add = [&](std::string_view kind, std::string_view noun, std::string_view rest,
                       std::string_view fix) {
    this->add(kind, count, counted(count, noun) + std::string(rest), std::string(fix));
  };
  switch (code) {
    case ErrorCode::kOverflow:
      return add("overflow", "overflow", ": the processor made trace faster than it could store it",
                 advice_.for_overflows);
    case ErrorCode::kLostBranches:
    case ErrorCode::kLostData:
      return add("lost_data", "time", " the trace buffer was full, and data was lost",
                 "record with a larger buffer (-m,64M), or with --snapshot");
    case ErrorCode::kNoInstruction:
      return add("no_code", "jump", " into code that is in no file",
                 "for generated code, have the compiler write a jitdump; for the kernel, record "
                 "with --kcore");
    case ErrorCode::kMismatch:
    case ErrorCode::kEndlessLoop:
      return add("mismatch", "place", " where the trace does not match the code",
                 "give --symfs DIR, with the very binaries that ran");
    default:
      return add("bad_packet", "damaged packet", "",
                 "copy the file again, or record again with a larger buffer: -m,64M");
  }
}

uint64_t Verdict::count_of(std::string_view kind) const {
  uint64_t count = 0;
  for (const Problem& problem : problems_) count += problem.kind == kind ? problem.count : 0;
  return count;
}

uint64_t Verdict::lost_data() const {
  return count_of("lost_data") + count_of("partial") + count_of("collision");
}

std::string_view Verdict::timing_fix() const {
  constexpr uint64_t kFineEnough = 100;  // nanoseconds
  if (!has_trace_) return "";
  if (clock_ == Clock::kNone) return advice_.for_times;
  return health_.resolution > kFineEnough ? advice_.for_finer_times : "";
}

std::string Verdict::text() const {
  std::string out;
  const auto row = [&out](std::string_view name, const auto& value) {
    append(out, "{:<13}{}\n", name, value);
  };
  if (has_trace_) {
    // Rounded down, so that a small loss does not read as none.
    row("Decoded",
        fmt::format("{:.2f}% of the trace, {}", std::floor(health_.share_decoded * 1e4) / 100,
                    counted(health_.instructions, "instruction")));
    if (health_.losses.instructions_run > health_.instructions) {
      row("Ran", counted(health_.losses.instructions_run.value_or(0), "instruction"));
    }
    if (const engine::Statistics& all = health_.statistics; all.gaps.bytes != 0) {
      row("Passed over", fmt::format("{} of {} bytes ({})", all.gaps.bytes, all.trace_bytes,
                                     query::share_lost(all.gaps.bytes, all.trace_bytes)));
    }
    row("Overflows", count_of("overflow"));
    row("Binaries", fmt::format("{} missing, {} mismatched", count_of("missing_binary"),
                                count_of("mismatched_binary")));
    row("Timing", clock_ == Clock::kNone ? "none"
                  : health_.resolution == 0
                      ? fmt::format("too few time stamps to tell ({} times)", clock_name(clock_))
                      : fmt::format("resolution about {} ({} times)",
                                    duration_text(health_.resolution, clock_), clock_name(clock_)));
    if (!timing_fix().empty()) row("", timing_fix());
  } else {
    row("Decoded", "nothing: the recording holds no instruction trace");
  }
  row("Lost data", lost_data() + count_of("lost_records") + count_of("lost_samples"));
  for (const Problem& problem : problems_)
    append(out, "\n{}\n  fix: {}\n", problem.what, problem.fix);
  return out += is_sound() ? "\nNothing was lost.\n" : "\nThe recording is not complete.\n";
}

std::string Verdict::json() const {
  IndentedJson json;
  json.member("ok", is_sound());
  json.member("instructions", health_.instructions);
  json.member("instructions_run", health_.losses.instructions_run);
  json.member("share_decoded", if_known(has_trace_, health_.share_decoded));
  json.member("trace_bytes", health_.statistics.trace_bytes);
  json.member("undecoded_bytes", health_.statistics.gaps.bytes);
  json.member("overflows", count_of("overflow"));
  json.member("lost_data", lost_data());
  json.member("missing_binaries", count_of("missing_binary"));
  json.member("mismatched_binaries", count_of("mismatched_binary"));
  json.member("times", clock_name(clock_));
  json.member("resolution_ns", if_known(health_.resolution != 0, health_.resolution));
  json.member("timing_fix", if_known(!timing_fix().empty(), timing_fix()));
  json.objects("problems", problems_, [&](const Problem& problem) {
    json.member("kind", problem.kind);
    json.member("count", problem.count);
    json.member("what", problem.what);
    json.member("fix", problem.fix);
  });
  return json.finish();
}

}  // namespace branchline::output::check
