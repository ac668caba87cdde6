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

std::string seconds_text(uint64_t nanoseconds) {
  constexpr uint64_t kSecond = 1'000'000'000;
  return fmt::format("{}.{:09}", nanoseconds / kSecond, nanoseconds % kSecond);
}

std::string window_text(uint64_t start, uint64_t end) {
  return seconds_text(start) + ',' + seconds_text(end);
}

double percent(uint64_t part, uint64_t whole) {
  return whole == 0 ? 0 : 100 * static_cast<double>(part) / static_cast<double>(whole);
}

std::string counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string_view cut(std::string_view text, size_t size) {
  while (size != 0 && size < text.size() && (text[size] & 0xc0) == 0x80) --size;
  return text.substr(0, size);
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

std::string json_string(std::string_view text) {
  std::string out = "\"";
  for (const char letter : text) {
    if (letter == '<') {
      out += "\\u003c";
    } else {
      if (letter == '"' || letter == '\\') out += '\\';
      out += letter;
    }
  }
  return out += '"';
}

void write_if_large(std::string& text, const Write& write) {
  if (text.size() < 1 << 18) return;
  write(text);
  text.clear();
}

}  // namespace branchline::output
