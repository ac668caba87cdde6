#include "formats/pt/config.h"

#include <algorithm>
#include <initializer_list>

#include "base/text.h"

namespace branchline::formats::pt {
namespace {

// Takes the next word off the front. A slash and an at sign are words of their own.
std::string_view take_word(std::string_view& text, std::string_view ends) {
  text.remove_prefix(std::min(text.find_first_not_of(" ,\t\n"), text.size()));
  const std::string_view word = text.substr(0, std::max<size_t>(text.find_first_of(ends), 1));
  text.remove_prefix(word.size());
  return word;
}

}  // namespace

Errata Errata::of(std::string_view cpuid) {
  const auto parts = split(cpuid, ',');
  if (parts.size() < 3 || parts[0] != "GenuineIntel" || parts[1] != "6") return {};
  const uint64_t model = parse_unsigned(parts[2]).value_or(0);
  const auto among = [model](std::initializer_list<uint64_t> models) {
    return std::find(models.begin(), models.end(), model) != models.end();
  };
  const bool broadwell = among({0x3d, 0x47, 0x4f, 0x56});
  const bool skylake_client = among({0x4e, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6});
  const bool xeon_scalable = among({0x55, 0x6a, 0x6c, 0x8f, 0xad, 0xae, 0xcf});
  const bool apollo_lake = model == 0x5c;
  const bool goldmont = apollo_lake || model == 0x5f;
  const bool later_atom = among({0x7a, 0x86, 0x96, 0x9c, 0xaf, 0xb6, 0xdd});
  const bool hybrid =
      among({0x97, 0x9a, 0xaa, 0xac, 0xb5, 0xb7, 0xba, 0xbd, 0xbf, 0xc5, 0xc6, 0xcc, 0xd5});
  return {.bdm64 = broadwell,
          .skd007 = skylake_client,
          .skd010 = skylake_client,
          .apl11 = goldmont || later_atom || hybrid,
          .apl12 = goldmont,
          .skz84 = xeon_scalable,
          .fup_names_next = apollo_lake};
}

std::vector<AddressFilter> parse_address_filters(std::string_view text) {
  constexpr std::string_view kSpace = " ,\t\n";
  constexpr std::string_view kPunctuation = " ,\t\n/@";
  std::vector<AddressFilter> filters;
  const auto number = [&] { return parse_unsigned(take_word(text, kPunctuation)).value_or(0); };
  while (!text.empty()) {
    const std::string_view word = take_word(text, kPunctuation);
    if (word == "filter" || word == "start" || word == "stop" || word == "tracestop") {
      filters.push_back({.traces = !word.ends_with("stop"), .start = number(), .size = 0});
    } else if (word.starts_with('/') && !filters.empty()) {
      filters.back().size = number();
    } else if (word.starts_with('@') && !filters.empty()) {
      filters.back().file = take_word(text, kSpace);
    }
  }
  return filters;
}

}  // namespace branchline::formats::pt
