#pragma once

// Text files are in UTF-8. No other encoding is guessed.

#include <cstddef>
#include <string_view>

namespace branchline {

// The text in a file's bytes, which may open with a byte-order mark.
std::string_view text_of(std::string_view bytes);
bool is_utf8(std::string_view text);

// Takes the first word, and the blanks after it, off `line`.
std::string_view take_word(std::string_view& line);

// The lines of a text file. Each ends with LF, CRLF or CR.
class TextLines {
 public:
  // `bytes` must outlive the lines.
  explicit TextLines(std::string_view bytes) : rest_(text_of(bytes)) {}

  // The next line that is not blank, trimmed. Empty only at the end.
  std::string_view next();
  // Of the line that next() gave last, from 1.
  size_t number() const { return number_; }

 private:
  std::string_view rest_;
  size_t number_ = 0;
};

}  // namespace branchline
