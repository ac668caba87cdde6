#include "base/wording.h"

#include "base/text.h"

namespace branchline {

std::string seconds_text(uint64_t nanoseconds) {
  constexpr uint64_t kSecond = 1'000'000'000;
  return fmt::format("{}.{:09}", nanoseconds / kSecond, nanoseconds % kSecond);
}

double percent(uint64_t part, uint64_t whole) {
  return whole == 0 ? 0 : 100 * static_cast<double>(part) / static_cast<double>(whole);
}

std::string counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string_view cut(std::string_view text, size_t size) {
  while (size != 0 && size < text.size() && (text[size] & 0xc0) == 0x80) --size;
  return text.substr(0, size);
}

void write_if_large(std::string& text, const Write& write) {
  if (text.size() < 1 << 18) return;
  write(text);
  text.clear();
}

}  // namespace branchline
