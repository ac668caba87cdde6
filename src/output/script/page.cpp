#include "output/script/page.h"

#include <algorithm>

namespace branchline::output::script {

size_t ColumnWidths::pad(Column column, size_t length) {
  size_t& width = widths_[static_cast<size_t>(column)];
  if (column == Column::kDataSource) {
    width = std::max(width, length);
  } else {
    // It grows in steps, and shrinks only once it is far too wide, so that lines stay aligned.
    constexpr size_t kStep = 32;
    constexpr size_t kMargin = 4;
    constexpr size_t kSlack = 52;
    if (length > width || (length != 0 && length + kSlack < width)) {
      width = (length + kMargin + kStep - 1) / kStep * kStep;
    }
  }
  return width - length;
}

void Page::start(const ColumnWidths& guess) {
  text.clear();
  sites_.clear();
  guess_ = widths_ = guess;
}

void Page::write(ColumnWidths& widths, const std::function<void(std::string_view)>& out) {
  repadded_.clear();
  size_t copied = 0;
  for (auto site = sites_.begin(); site != sites_.end() && guess_ != widths; ++site) {
    repadded_.append(text, copied, site->offset - copied);
    repadded_.append(widths.pad(site->column, site->length), ' ');
    copied = site->offset + guess_.pad(site->column, site->length);
  }
  if (guess_ == widths) widths = widths_;
  out(repadded_);
  out(std::string_view(text).substr(copied));
}

}  // namespace branchline::output::script
