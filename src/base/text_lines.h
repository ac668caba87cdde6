#pragma once

#include <cstddef>
#include <string_view>

namespace branchline {

std::string_view without_byte_order_mark(std::string_view text);

// Takes the first word, and the blanks after it, off `line`.
std::string_view take_word(std::string_view& line);

// The lines of a text file as any editor may have saved it: with or without a byte-order mark, and
// with LF, CRLF or CR at their ends.
class TextLines {
 public:
  // What to say, after a file's name, unless is_text().
  static constexpr std::string_view kNotText = "is in UTF-16, or is not text; save it as UTF-8";

  // `text` must outlive the lines.
  explicit TextLines(std::string_view text);

  // If not, there are no lines.
  bool is_text() const { return is_text_; }
  // The next line that is not blank, trimmed. Empty only at the end.
  std::string_view next();
  // Of the line that next() gave last, from 1.
  size_t number() const { return number_; }

 private:
  std::string_view rest_;
  bool is_text_;
  char line_end_;
  size_t number_ = 0;
};

}  // namespace branchline
