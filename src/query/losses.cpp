#include "query/losses.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace branchline::query {
namespace {

using Loss = input::RecordedLosses::Loss;

// The clauses of one sentence.
class Findings {
 public:
  void add(uint64_t count, std::string_view before, std::string_view noun, std::string_view after) {
    if (count != 0)
      add(fmt::format("{}{} {}{}{}", before, count, noun, count == 1 ? "" : "s", after));
  }
  void add(std::string_view clause) { append(text_, "{}{}", text_.empty() ? "" : "; ", clause); }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

void add_gaps(const engine::Statistics& statistics, bool lists_errors, Findings& findings) {
  const engine::Gaps& gaps = statistics.gaps;
  const auto amount = [&](uint64_t bytes) {
    return fmt::format("{} of it ({} of {} bytes)", share_lost(bytes, statistics.trace_bytes),
                       bytes, statistics.trace_bytes);
  };
  if (!lists_errors) {
    const uint64_t count = gaps.errors - gaps.in_guests + gaps.breaks;
    const uint64_t bytes = gaps.bytes - gaps.guest_bytes;
    findings.add(count, "the trace has ", "gap",
                 bytes != 0 ? ", and " + amount(bytes) + " did not decode" : "");
    findings.add(gaps.overflows, "the processor dropped trace in ", "overflow", "");
  }
  if (gaps.in_guests != 0) {
    findings.add("a guest's trace, " + amount(gaps.guest_bytes) + ", is left out");
  }
  findings.add(gaps.endless_loops, "trace does not count the turns of an endless loop, where ",
               "interrupt", " found the program");
}

}  // namespace

Losses::Losses(const input::Source& source, const Filter& filter) {
  const input::RecordedLosses* recorded = source.recorded_losses();
  if (recorded == nullptr) return;
  guest_samples = recorded->guest_samples;
  if (source.trace() != nullptr && filter.keeps_all()) instructions_run = recorded->instructions;
  unfinished = recorded->awaits_round && source.recording()->is_pipe() && !source.is_growing();
  for (const Loss& loss : recorded->all) {
    if (!filter.keeps_time(loss.time) || !filter.keeps_cpu(loss.cpu)) continue;
    if (loss.tid != -1 &&
        !filter.keeps_thread(source.history().thread(loss.pid, loss.tid, loss.moment))) {
      continue;
    }
    switch (loss.kind) {
      case Loss::Kind::kTruncated: ++truncations; break;
      case Loss::Kind::kPartial: ++partial_buffers; break;
      case Loss::Kind::kCollision: ++collisions; break;
      case Loss::Kind::kRecords: records += loss.count; break;
      case Loss::Kind::kSamples: samples += loss.count; break;
      case Loss::Kind::kThrottle: ++throttles; break;
      case Loss::Kind::kError: ++errors[static_cast<trace::ErrorCode>(loss.code)]; break;
      case Loss::Kind::kNotTraced: ++not_recorded[loss.message]; break;
    }
  }
}

std::string share_lost(uint64_t part, uint64_t whole) {
  const double share =
      static_cast<double>(part) / static_cast<double>(std::max({whole, part, uint64_t{1}}));
  return fmt::format("{:.2f}%", std::ceil(share * 1e4) / 100);
}

void warn_about_losses(const std::string& name, const Losses& losses,
                       const engine::Statistics& statistics, bool lists_errors,
                       Warnings& warnings) {
  Findings findings;
  add_gaps(statistics, lists_errors, findings);
  if (statistics.gaps.endless_loops != 0) {
    findings.add(losses.instructions_run.value_or(0), "the recorder counted ", "instruction",
                 " in all");
  }
  if (!lists_errors) {
    uint64_t errors = 0;
    for (const auto& [code, count] : losses.errors) errors += count;
    findings.add(errors, "the trace that the samples were made from had ", "gap", "");
    findings.add(losses.truncations, "the trace buffer was full ", "time", "");
  }
  for (const auto& [message, count] : losses.not_recorded) findings.add(message);
  findings.add(losses.partial_buffers, "the kernel saved only a part of ", "trace buffer", "");
  findings.add(losses.collisions, "the hardware lost data in ", "collision", "");
  findings.add(losses.records, "the kernel lost ", "record", "");
  findings.add(losses.samples, "the kernel lost ", "sample", "");
  findings.add(losses.throttles, "the kernel throttled sampling ", "time", "");
  findings.add(losses.guest_samples, "guests had ", "sample", ", which are not shown");
  if (losses.unfinished) findings.add("the recorder did not finish");
  if (findings.text().empty()) return;
  warnings.add(fmt::format("{}: {}; 'branchline check' tells more", name, findings.text()));
}

}  // namespace branchline::query
