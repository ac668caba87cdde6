#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <memory_resource>
#include <string>
#include <string_view>
#include <vector>

#include "base/huge_pages.h"

namespace branchline::perf_compat::script {

// Two of perf's columns have a width that depends on all the lines before.
enum class Column : uint8_t { kCallee, kDataSource };

class ColumnWidths {
 public:
  // The column's width, once it has had to hold a text of this length.
  size_t fit(Column column, size_t length) {
    size_t& width = widths_[static_cast<size_t>(column)];
    if (column == Column::kDataSource) return width = std::max(width, length);
    // It grows in steps, and shrinks only once it is far too wide, so that lines stay aligned.
    constexpr size_t kStep = 32;
    constexpr size_t kMargin = 4;
    constexpr size_t kSlack = 52;
    if (length > width || (length != 0 && length + kSlack < width)) {
      width = (length + kMargin + kStep - 1) / kStep * kStep;
    }
    return width;
  }
  // The spaces to put after that text.
  size_t pad(Column column, size_t length) { return fit(column, length) - length; }

  bool operator==(const ColumnWidths&) const = default;

 private:
  std::array<size_t, 2> widths_{};
};

// The text of one window. A worker cannot know the widths that earlier windows will leave, so it
// guesses, and notes where it padded.
class Page {
 public:
  std::string text;  // the end of the page

  void start(const ColumnWidths& guess);
  // Pads the `length` bytes just added to `text`.
  void pad(Column column, size_t length) {
    sites_.push_back({size_ + text.size(), static_cast<uint32_t>(length), column});
    text.append(widths_.pad(column, length), ' ');
  }

  // Text can also be written in place: ask for room for at least `size`, then say where it ended.
  struct Room {
    char* next;
    char* end;

    size_t size() const { return end - next; }
  };
  Room room(size_t size);
  void commit(const char* end) { size_ = end - buffer_.data(); }
  // The two halves of pad(), for a writer in place.
  size_t width_for(Column column, size_t length) { return widths_.fit(column, length); }
  void note_padding(Column column, size_t length, const char* padding) {
    Site& site = sites_.emplace_back();
    site.offset = padding - buffer_.data();
    site.length = length;
    site.column = column;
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

  std::string_view whole();

  std::pmr::string buffer_{huge_pages()};  // its first `size_` bytes come before `text`
  size_t size_ = 0;
  ColumnWidths guess_;
  ColumnWidths widths_;
  std::vector<Site> sites_;
  std::string repadded_;
};

}  // namespace branchline::perf_compat::script
