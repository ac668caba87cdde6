#include "base/text_lines.h"

#include <algorithm>

#include "base/text.h"

namespace branchline {
namespace {

// Only the start counts, since a compiler that crashed may leave zeros in its list of symbols.
bool starts_as_text(std::string_view text) {
  constexpr size_t kStart = 8;
  return !text.starts_with("\xff\xfe") && !text.starts_with("\xfe\xff") &&
         text.substr(0, kStart).find('\0') == text.npos;
}

}  // namespace

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

std::string_view take_word(std::string_view& line) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\t'; };
  const std::string_view word(line.begin(), std::ranges::find_if(line, is_blank));
  line = {std::find_if_not(word.end(), line.end(), is_blank), line.end()};
  return word;
}

TextLines::TextLines(std::string_view text)
    : is_text_(starts_as_text(text)), line_end_(text.find('\n') != text.npos ? '\n' : '\r') {
  if (is_text_) rest_ = without_byte_order_mark(text);
}

std::string_view TextLines::next() {
  while (!rest_.empty()) {
    const size_t end = std::min(rest_.find(line_end_), rest_.size());
    const std::string_view line = trim(rest_.substr(0, end));
    rest_.remove_prefix(std::min(end + 1, rest_.size()));
    ++number_;
    if (!line.empty()) return line;
  }
  return {};
}

}  // namespace branchline
