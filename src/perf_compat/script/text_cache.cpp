#include "perf_compat/script/text_cache.h"

#include <algorithm>

namespace branchline::perf_compat::script {

void TextCache::start_again() {
  std::fill(entries_.begin(), entries_.end(), Entry());
  used_ = 0;
  characters_.resize(wide::kOverrun);
}

void TextCache::grow() {
  std::pmr::vector<Entry> old(std::min(kGrowth * entries_.size(), most_entries_), huge_pages());
  entries_.swap(old);
  mask_ = entries_.size() - 1;
  shift_ = std::countl_zero(mask_);
  for (const Entry& entry : old) {
    if (entry.key.kind != 0) find(entry.key) = entry;
  }
}

const TextCache::Entry& TextCache::store(const Key& key, std::string_view text, size_t lead,
                                         size_t callee) {
  // Probes cannot be predicted, so the table is kept sparse for as long as it may grow.
  if (4 * used_ >= entries_.size() && entries_.size() < most_entries_) grow();
  if (characters_.size() > kHugePageSize / 8) characters_.reserve(most_text_ + kHugePageSize);
  const size_t offset = characters_.size() - wide::kOverrun;
  characters_.append(text.size(), ' ');
  text.copy(&characters_[offset], text.size());
  ++used_;
  return find(key) = {key,
                      {static_cast<uint32_t>(offset), static_cast<uint32_t>(lead),
                       static_cast<uint32_t>(callee), static_cast<uint32_t>(text.size())}};
}

}  // namespace branchline::perf_compat::script
