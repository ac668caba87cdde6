#include "base/text_lines.h"

#include <gtest/gtest.h>

#include <string>

namespace branchline {
namespace {

using namespace std::string_view_literals;

std::string numbered(std::string_view text) {
  std::string all;
  TextLines lines(text);
  for (std::string_view line; !(line = lines.next()).empty();) {
    all += std::to_string(lines.number()) + ':' + std::string(line) + ' ';
  }
  return all;
}

TEST(TextLines, AreTheSameFromAnyEditor) {
  for (const std::string_view text :
       {"one\n\ntwo\n", "one\r\n\r\ntwo", "one\r\rtwo\r", "\xef\xbb\xbf one\t\r\n \r\ntwo\r\n"}) {
    EXPECT_EQ(numbered(text), "1:one 3:two ");
  }
}

TEST(TextLines, MayBeLongAndEndInAnyMix) {
  const std::string word(300, 'w');
  EXPECT_EQ(numbered(word + "\r\na\rb\n\r\nc"), "1:" + word + " 2:a 3:b 5:c ");
}

TEST(TextLines, GoOnAfterZeros) {
  EXPECT_TRUE(numbered("the first\n\0\0\nlast"sv).ends_with("3:last "));
}

}  // namespace
}  // namespace branchline
