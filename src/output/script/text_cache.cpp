#include "output/script/text_cache.h"

#include <algorithm>

namespace branchline::output::script {

const TextCache::Entry& TextCache::store(const Key& key, std::string_view text, size_t lead,
                                         size_t callee) {
  constexpr size_t kMostEntries = size_t{1} << 18;
  constexpr size_t kMostText = size_t{24} << 20;
  const bool crowded = 2 * used_ >= entries_.size();
  if ((crowded && entries_.size() == kMostEntries) || text_.size() > kMostText) {
    std::fill(entries_.begin(), entries_.end(), Entry());
    used_ = 0;
    text_.clear();
  } else if (crowded) {
    std::pmr::vector<Entry> old(2 * entries_.size(), huge_pages());
    entries_.swap(old);
    --shift_;
    for (const Entry& entry : old) {
      if (entry.key.kind != 0) find(entry.key) = entry;
    }
  }
  Entry& entry = find(key);
  entry = {key, static_cast<uint32_t>(text_.size()), static_cast<uint32_t>(lead),
           static_cast<uint32_t>(callee), static_cast<uint32_t>(text.size())};
  text_ += text;
  ++used_;
  return entry;
}

}  // namespace branchline::output::script
