#include "base/text_lines.h"

#include <utf8.h>

#include <algorithm>

#include "base/text.h"

namespace branchline {
namespace {

// memchr() is many times faster than a search for either of two bytes. It goes piece by piece,
// since a file may lack one of them altogether.
size_t end_of_line(std::string_view text) {
  constexpr size_t kPiece = 128;
  for (size_t at = 0; at < text.size(); at += kPiece) {
    const std::string_view piece = text.substr(at, kPiece);
    const size_t end = std::min(piece.find('\n'), piece.find('\r'));
    if (end != piece.npos) return at + end;
  }
  return text.size();
}

}  // namespace

std::string_view text_of(std::string_view bytes) {
  return bytes.substr(utf8::starts_with_bom(bytes) ? sizeof utf8::bom : 0);
}

bool is_utf8(std::string_view text) { return utf8::is_valid(text); }

std::string_view take_word(std::string_view& line) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\t'; };
  const std::string_view word(line.begin(), std::ranges::find_if(line, is_blank));
  line = {std::find_if_not(word.end(), line.end(), is_blank), line.end()};
  return word;
}

std::string_view TextLines::next() {
  while (!rest_.empty()) {
    const size_t end = end_of_line(rest_);
    const std::string_view line = trim(rest_.substr(0, end));
    rest_.remove_prefix(end);
    rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : std::min<size_t>(rest_.size(), 1));
    ++number_;
    if (!line.empty()) return line;
  }
  return {};
}

}  // namespace branchline
