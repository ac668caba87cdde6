#include "query/filter.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "perfdata/sample.h"
#include "symbols/image.h"

namespace branchline::query {
namespace {

template <typename List, typename Value>
bool admits(const List& list, const Value& value) {
  return list.empty() || std::find(list.begin(), list.end(), value) != list.end();
}

uint64_t parse_seconds(std::string_view text) {
  constexpr size_t kDigits = 9;
  const size_t point = std::min(text.find('.'), text.size());
  std::string fraction(text.substr(std::min(point + 1, text.size())));
  fraction.append(kDigits - std::min(fraction.size(), kDigits), '0');
  const auto time = parse_unsigned(std::string(text.substr(0, point)) + fraction);
  if (!time || fraction.size() > kDigits || text.find_first_not_of("0123456789.") != text.npos) {
    throw UsageError("--time: '{}' is not a time in seconds, such as 1234.000567", text);
  }
  return *time;
}

TimeRange parse_absolute(std::string_view text) {
  const size_t comma = std::min(text.find(','), text.size());
  TimeRange range{.start = parse_seconds(text.substr(0, comma))};
  const uint64_t end = parse_seconds(text.substr(std::min(comma + 1, text.size())));
  if (end != 0) range.end = end;
  return range;
}

double parse_share(std::string_view text) {
  double percent = 0;
  text = trim(text);
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), percent);
  if (error != std::errc() || trim({stop, text.end()}) != "%") {
    throw UsageError("--time: '{}' is not a percentage", text);
  }
  return percent / 100;
}

TimeRange parse_relative(std::string_view text, TimeRange span) {
  const auto [start, end] = span;
  if (end == 0 || end < start) {
    throw UsageError("--time: the recording does not state its duration, so give times in seconds");
  }
  const size_t sign = std::min(text.find_first_of("-/"), text.size());
  const double first = parse_share(text.substr(0, sign));
  double from = 0;
  double to = first;
  if (text.substr(sign).starts_with('-')) {
    from = first;
    to = parse_share(text.substr(sign + 1));
  } else if (sign < text.size()) {
    const auto slice = static_cast<double>(parse_unsigned(text.substr(sign + 1)).value_or(0));
    from = first * (slice - 1);
    to = first * slice;
  }
  const bool is_part = from >= 0 && from < to && to <= 1;
  if (!is_part) {
    throw UsageError("--time: '{}' is not a part of the recording", text);
  }
  // A double cannot hold every time, so only the distance from the start is one.
  const auto duration = static_cast<double>(end - start);
  const auto at = [&](double share) {
    return share == 1 ? end : start + static_cast<uint64_t>(std::round(share * duration));
  };
  // A slice ends just before the next one starts.
  const bool touches_next = at(to) > at(from) && at(to) != end;
  return {at(from), at(to) - (touches_next ? 1 : 0)};
}

// Spaces part one range from the next, unless they stand at its comma: "1.5, 2.5" is one range.
std::vector<std::string> absolute_ranges(std::string text) {
  std::replace_if(
      text.begin(), text.end(), [](char c) { return c == '\t' || c == '\r' || c == '\n'; }, ' ');
  std::vector<std::string> ranges;
  for (const std::string_view word : split(text, ' ')) {
    const auto has_comma = [](std::string_view part) { return part.find(',') != part.npos; };
    const bool goes_on =
        !ranges.empty() &&
        (ranges.back().ends_with(',') ? !has_comma(word)
                                      : word.starts_with(',') && !has_comma(ranges.back()));
    (goes_on ? ranges.back() : ranges.emplace_back()) += word;
  }
  return ranges;
}

}  // namespace

std::vector<TimeRange> parse_time_ranges(const std::vector<std::string>& texts,
                                         const std::function<TimeRange()>& span) {
  std::vector<TimeRange> ranges;
  for (const std::string& text : texts) {
    if (text.find('%') != std::string::npos) {
      const TimeRange whole = span();
      for (const auto part : split(text, ',')) ranges.push_back(parse_relative(part, whole));
      continue;
    }
    for (const std::string& part : absolute_ranges(text)) {
      ranges.push_back(parse_absolute(part));
      if (ranges.back().end < ranges.back().start) {
        throw UsageError("--time: '{}' ends before it starts", part);
      }
    }
  }
  std::sort(ranges.begin(), ranges.end(),
            [](const TimeRange& a, const TimeRange& b) { return a.start < b.start; });
  return ranges;
}

bool Filter::keeps_time(uint64_t time) const {
  const auto covers = [time](const TimeRange& range) {
    return time >= range.start && time <= range.end;
  };
  return times.empty() || time == 0 || time == perfdata::Sample::kNoTime ||
         std::any_of(times.begin(), times.end(), covers);
}

bool Filter::keeps_cpu(int32_t cpu) const { return cpu < 0 || admits(cpus, cpu); }

bool Filter::keeps_thread(const history::Thread& thread) const {
  return admits(pids, thread.pid) && admits(tids, thread.tid) && admits(comms, thread.comm);
}

bool Filter::keeps_code(const symbols::Location& location) const {
  const symbols::Image* image = location.image;
  if (!dsos.empty() && (image == nullptr ||
                        !(admits(dsos, image->short_name()) || admits(dsos, image->long_name())))) {
    return false;
  }
  const auto names_it = [&](const std::string& symbol) {
    if (symbol.starts_with("0x") || symbol.starts_with("0X")) {
      const auto address = parse_unsigned(symbol);
      return address == location.address || address == location.address - location.symbol_offset;
    }
    return location.symbol != nullptr && symbol == location.symbol->name;
  };
  return symbols.empty() || std::any_of(symbols.begin(), symbols.end(), names_it);
}

}  // namespace branchline::query
