#include "trace/switches.h"

#include <algorithm>

namespace branchline::trace {

std::span<const Switch> SwitchReader::around(const Stream& stream, uint64_t time) {
  const SwitchPages* pages = stream.switch_pages.get();
  if (pages == nullptr) return stream.switches;
  const bool goes_on = pages == pages_ && reaches_back_to(time);
  if (goes_on &&
      (next_page_ == pages->size() || (!switches_.empty() && switches_.back().time > time))) {
    return switches_;
  }

  const size_t page = pages->page_at(time);
  if (goes_on && page <= next_page_) {
    if (switches_.size() > 2) {
      switches_.erase(switches_.begin(), switches_.end() - 2);
      from_start_ = false;
    }
    read_until_after(time);
    return switches_;
  }

  pages_ = pages;
  for (size_t back = 0;; back = std::min(2 * back + 1, page)) {
    switches_.clear();
    next_page_ = page - back;
    from_start_ = next_page_ == 0;
    read_until_after(time);
    if (reaches_back_to(time)) return switches_;
  }
}

void SwitchReader::read_until_after(uint64_t time) {
  while (next_page_ < pages_->size() && (switches_.empty() || switches_.back().time <= time)) {
    pages_->append(next_page_++, switches_);
  }
}

}  // namespace branchline::trace
