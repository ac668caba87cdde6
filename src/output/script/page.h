#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace branchline::output::script {

// Two of perf's columns have a width that depends on all the lines before.
enum class Column : uint8_t { kCallee, kDataSource };

class ColumnWidths {
 public:
  // The spaces to put after a text of this length.
  size_t pad(Column column, size_t length);

  bool operator==(const ColumnWidths&) const = default;

 private:
  std::array<size_t, 2> widths_{};
};

// The text of one window. A worker cannot know the widths that earlier windows will leave, so it
// guesses, and notes where it padded.
class Page {
 public:
  std::string text;

  void start(const ColumnWidths& guess);
  // Pads the `length` bytes just written.
  void pad(Column column, size_t length) {
    sites_.push_back({text.size(), static_cast<uint32_t>(length), column});
    text.append(widths_.pad(column, length), ' ');
  }

  // Writes the text as it should be after `widths`, and advances those. Wrong guesses rarely last
  // for more than a few lines, so most of the text is passed on untouched.
  void write(ColumnWidths& widths, const std::function<void(std::string_view)>& out);

 private:
  struct Site {
    size_t offset;
    uint32_t length;
    Column column;
  };

  ColumnWidths guess_;
  ColumnWidths widths_;
  std::vector<Site> sites_;
  std::string repadded_;
};

}  // namespace branchline::output::script
