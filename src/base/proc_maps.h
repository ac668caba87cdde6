#pragma once

#include <unistd.h>

#include <string>
#include <string_view>

namespace branchline {

// The path that a line of /proc/PID/maps ends with. The kernel writes a newline as \012, but leaves
// a backslash as it is, so only the file system can tell which of the two was meant.
inline std::string path_in_maps(std::string text) {
  constexpr std::string_view kNewline = "\\012";
  size_t at = text.find(kNewline);
  if (at == std::string::npos || access(text.c_str(), F_OK) == 0) return text;
  for (; at != std::string::npos; at = text.find(kNewline, at)) {
    text.replace(at, kNewline.size(), 1, '\n');
  }
  return text;
}

}  // namespace branchline
