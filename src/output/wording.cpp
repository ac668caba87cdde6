#include "output/wording.h"

#include "base/text.h"

namespace branchline::output {

std::string duration_text(uint64_t duration, Clock clock) {
  if (clock == Clock::kNone) return fmt::format("{} ins", duration);
  if (duration < 1000) return fmt::format("{} ns", duration);
  auto value = static_cast<double>(duration) / 1000;
  for (const std::string_view unit : {"us", "ms"}) {
    if (value < 999.5)
      return fmt::format("{:.{}f} {}", value, value < 10 ? 2 : value < 100 ? 1 : 0, unit);
    value /= 1000;
  }
  return fmt::format("{:.2f} s", value);
}

std::string window_text(uint64_t start, uint64_t end) {
  return seconds_text(start) + ',' + seconds_text(end);
}

std::string_view clock_name(Clock clock) {
  return clock == Clock::kReal ? "real" : clock == Clock::kSimulated ? "simulated" : "none";
}

std::string_view clock_caveat(Clock clock) {
  switch (clock) {
    case Clock::kSimulated: return "Times are simulated.";
    case Clock::kNone: return "The trace has no times, so lengths are in instructions.";
    default: return "";
  }
}

}  // namespace branchline::output
