#pragma once

#include <cctype>

namespace branchline::symbols {

// Whether it can be part of an identifier.
inline bool is_word(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

}  // namespace branchline::symbols
