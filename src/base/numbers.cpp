#include "base/numbers.h"

#include <set>

#include "base/error.h"
#include "base/text.h"

namespace branchline {

uint64_t number(std::string_view text, uint64_t least, uint64_t most) {
  const auto value = parse_unsigned(text);
  if (!value || *value < least || *value > most) {
    throw UsageError("'{}' is not a number from {} to {}", text, least, most);
  }
  return *value;
}

std::vector<uint32_t> number_list(std::string_view text, uint32_t highest) {
  std::set<uint32_t> numbers;
  for (const std::string_view range : split(text, ',')) {
    const size_t dash = range.find('-');
    const uint64_t first = number(range.substr(0, dash), 0, highest);
    const uint64_t last =
        dash == std::string_view::npos ? first : number(range.substr(dash + 1), first, highest);
    for (uint64_t value = first; value <= last; ++value) numbers.insert(value);
  }
  if (numbers.empty()) throw UsageError("the list is empty");
  return {numbers.begin(), numbers.end()};
}

}  // namespace branchline
