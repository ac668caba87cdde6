#include "base/option_values.h"

#include <cctype>
#include <set>

#include "base/error.h"
#include "base/text.h"

namespace branchline {
namespace {

std::vector<std::string_view> list_of(std::string_view text) {
  auto parts = split(text, ',');
  if (parts.empty()) throw UsageError("the list is empty");
  return parts;
}

}  // namespace

uint64_t number(std::string_view text, uint64_t least, uint64_t most) {
  const auto value = parse_unsigned(text);
  if (!value || *value < least || *value > most) {
    throw UsageError("'{}' is not a number from {} to {}", text, least, most);
  }
  return *value;
}

uint64_t byte_count(std::string_view text, uint64_t unit) {
  constexpr uint64_t kMostBytes = uint64_t{1} << 40;
  constexpr std::string_view kSuffixes = "BKMG";
  const int last = text.empty() ? 0 : std::toupper(static_cast<uint8_t>(text.back()));
  const size_t suffix = kSuffixes.find(static_cast<char>(last));
  const bool is_digit = last == 'B' && (text.starts_with("0x") || text.starts_with("0X"));
  if (suffix != kSuffixes.npos && !is_digit) {
    unit = uint64_t{1} << (10 * suffix);
    text.remove_suffix(1);
  }
  return number(text, 1, kMostBytes / unit) * unit;
}

unsigned job_count(std::string_view text) {
  constexpr uint64_t kMostJobs = 1024;
  return number(text, 1, kMostJobs);
}

std::vector<int32_t> number_list(std::string_view text, int32_t highest) {
  std::set<int32_t> numbers;
  for (const std::string_view range : list_of(text)) {
    const size_t dash = range.find('-');
    const uint64_t first = number(range.substr(0, dash), 0, highest);
    const uint64_t last =
        dash == std::string_view::npos ? first : number(range.substr(dash + 1), first, highest);
    for (uint64_t value = first; value <= last; ++value)
      numbers.insert(static_cast<int32_t>(value));
  }
  return {numbers.begin(), numbers.end()};
}

void add_names(std::vector<std::string>& names, std::string_view list) {
  for (const std::string_view name : list_of(list)) names.emplace_back(name);
}

void add_ids(std::vector<int32_t>& ids, std::string_view list, int32_t least) {
  for (const std::string_view id : list_of(list)) {
    ids.push_back(static_cast<int32_t>(number(id, least, INT32_MAX)));
  }
}

}  // namespace branchline
