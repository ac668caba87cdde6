#include "perf_compat/script/page.h"

namespace branchline::perf_compat::script {

void Page::start(const ColumnWidths& guess) {
  text.clear();
  size_ = 0;
  sites_.clear();
  guess_ = widths_ = guess;
}

Page::Room Page::room(size_t size) {
  constexpr size_t kGrowth = 64 << 10;
  if (const size_t least = size_ + text.size() + size; buffer_.size() < least) {
    buffer_.resize(least + kGrowth);
  }
  size_ += text.copy(&buffer_[size_], text.size());
  text.clear();
  return {&buffer_[size_], buffer_.data() + buffer_.size()};
}

std::string_view Page::whole() {
  if (size_ == 0) return text;
  const char* const end = room(0).next;
  return {buffer_.data(), end};
}

void Page::write(ColumnWidths& widths, const std::function<void(std::string_view)>& out) {
  const std::string_view all = whole();
  repadded_.clear();
  size_t copied = 0;
  for (auto site = sites_.begin(); site != sites_.end() && guess_ != widths; ++site) {
    repadded_.append(all, copied, site->offset - copied);
    repadded_.append(widths.pad(site->column, site->length), ' ');
    copied = site->offset + guess_.pad(site->column, site->length);
  }
  if (guess_ == widths) widths = widths_;
  out(repadded_);
  out(all.substr(copied));
}

}  // namespace branchline::perf_compat::script
