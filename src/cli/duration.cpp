#include "cli/duration.h"

#include <charconv>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace branchline::cli {

uint64_t parse_duration(std::string_view text) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"ns", 1},  {"us", 1e3}, {"µs", 1e3},   {"ms", 1e6},
      {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}, {"d", 86400e9}};
  constexpr double kLongest = 1e17;
  double value = 0;
  const char* unit = std::from_chars(text.begin(), text.end(), value, std::chars_format::fixed).ptr;
  for (const auto& [name, scale] : kUnits) {
    if (name == trim({unit, text.end()}) && value * scale >= 1 && value * scale <= kLongest) {
      return static_cast<uint64_t>(value * scale);
    }
  }
  throw UsageError("'{}' is no duration: write it as in 500us, 2.5ms or 1s", text);
}

}  // namespace branchline::cli
