#include "formats/pt/description.h"

#include <algorithm>
#include <array>

#include "base/fields.h"
#include "base/text.h"

namespace branchline::formats::pt {

// The text is stored in words, which the reader has put in host order.
std::string Info::filter(bool swapped) const {
  std::string text;
  for (size_t i = kFilter; i < words_.size() && text.size() < (*this)[kFilterLength]; ++i) {
    const uint64_t word = swapped ? byte_swap(words_[i]) : words_[i];
    text.append(reinterpret_cast<const char*>(&word), sizeof word);
  }
  return text.substr(0, text.find('\0'));
}

void append_description(std::string& out, input::Description words, bool swapped) {
  // The misspelling is perf's.
  // clang-format off
  static constexpr std::array<std::string_view, 17> kLabels = {
      "PMU Type", "Time Shift", "Time Muliplier", "Time Zero", "Cap Time Zero", "TSC bit",
      "NoRETComp bit", "Have sched_switch", "Snapshot mode", "Per-cpu maps", "MTC bit",
      "MTC freq bits", "TSC:CTC numerator", "TSC:CTC denominator", "CYC bit",
      "Max non-turbo ratio", "Filter string len."};
  // clang-format on
  const auto line = [&](std::string_view label, const std::string& value) {
    append(out, "  {:<20}{}\n", label, value);
  };
  for (size_t i = 0; i < std::min(words.size(), kLabels.size()); ++i) {
    const bool is_mask = kLabels[i].find(" bit") != std::string_view::npos;
    line(kLabels[i],
         is_mask && words[i] != 0 ? fmt::format("{:#x}", words[i]) : std::to_string(words[i]));
  }
  if (words.size() < kLabels.size()) return;

  const uint64_t filter_length = words[kLabels.size() - 1];
  words = words.subspan(kLabels.size());
  const size_t filter_words =
      filter_length == 0 ? 0 : std::min(filter_length / 8 + 1, words.size());
  std::string filter;
  for (const uint64_t word : words.first(filter_words)) {
    const uint64_t stored = swapped ? byte_swap(word) : word;
    filter += text_of({reinterpret_cast<const uint8_t*>(&stored), sizeof stored});
  }
  line("Filter string", printable(filter));
  if (words.size() > filter_words) line("Cap Event Trace", words[filter_words] != 0 ? "1" : "0");
}

}  // namespace branchline::formats::pt
