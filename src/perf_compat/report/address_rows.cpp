#include "perf_compat/report/address_rows.h"

#include <algorithm>

#include "base/radix_sort.h"

namespace branchline::perf_compat::report {
namespace {

// Takes counts that are sorted by address. Returns the end of what it wrote, which may be over
// them.
AddressCount* add_up_sorted(std::span<AddressCount> counts, std::span<const uint32_t> groups,
                            AddressCount* out) {
  for (auto next = counts.begin(); next != counts.end();) {
    auto end = next + 1;
    bool in_order = true;
    for (; end != counts.end() && end->address == next->address; ++end) {
      in_order = in_order && end[-1].site <= end->site;
    }
    if (!in_order) std::ranges::sort(next, end, {}, &AddressCount::site);
    *out++ = *next++;
    for (; next != end; ++next) {
      if (groups[next->site] == groups[out[-1].site]) {
        out[-1].weight += next->weight;
      } else {
        *out++ = *next;
      }
    }
  }
  return out;
}

}  // namespace

// Counts come in long runs of nearby addresses. So sorting them into areas of code reads and writes
// memory nearly in order, and then each area is sorted within the cache.
void add_up(std::pmr::vector<AddressCount>& counts, std::pmr::vector<AddressCount>& spare,
            std::span<const uint32_t> groups) {
  constexpr int kDigitBits = 7;
  const auto area_of = [](const AddressCount& count) { return count.address >> 2 * kDigitBits; };
  const auto address_of = [](const AddressCount& count) { return count.address; };
  radix_sort(counts, spare, area_of);
  AddressCount* out = counts.data();
  for (std::span rest(counts); !rest.empty();) {
    const auto end = std::ranges::upper_bound(rest, area_of(rest[0]), {}, area_of);
    const std::span area(rest.begin(), end);
    rest = {end, rest.end()};
    out = add_up_sorted(radix_sorted<kDigitBits>(area, std::span(spare), address_of), groups, out);
  }
  counts.resize(out - counts.data());
}

void AddressRows::sort(
    const std::function<std::strong_ordering(const Face&, const Face&)>& compare) {
  // Sites are numbered anew, so that those that share rows follow each other, the earliest first.
  constexpr uint32_t kNone = UINT32_MAX;
  std::vector<std::vector<uint32_t>> numbers(parts_.size());
  std::vector<std::pair<const Face*, uint32_t*>> sites;
  size_t total = 0;
  for (size_t i = 0; i < parts_.size(); ++i) {
    const auto& [counts, faces] = parts_[i];
    total += counts.size();
    numbers[i].resize(faces.size(), kNone);
    for (size_t site = 0; site < faces.size(); ++site) {
      if (faces[site]) sites.emplace_back(&*faces[site], &numbers[i][site]);
    }
  }
  std::ranges::sort(sites, [&](const auto& left, const auto& right) {
    const auto order = compare(*left.first, *right.first);
    return order != 0 ? order < 0 : is_earlier(*left.first, *right.first);
  });
  std::vector<uint32_t> groups;
  for (const auto& [face, number] : sites) {
    const bool shares_rows = !faces_.empty() && compare(faces_.back(), *face) == 0;
    *number = faces_.size();
    groups.push_back(shares_rows ? groups.back() : *number);
    faces_.push_back(*face);
  }

  counts_.reserve(total);
  for (size_t i = 0; i < parts_.size(); ++i) {
    for (const AddressCount& count : parts_[i].counts) {
      const uint32_t site = numbers[i][count.site];
      if (site != kNone) counts_.push_back({count.address, count.weight, site});
    }
  }
  std::pmr::vector<AddressCount> spare(huge_pages());
  add_up(counts_, spare, groups);
  radix_sort(counts_, spare, [](const AddressCount& count) { return ~count.weight.period; });
}

std::vector<Face> AddressRows::faces() const {
  std::vector<uint8_t> used(faces_.size());
  for (const AddressCount& count : counts_) used[count.site] = 1;
  std::vector<Face> faces;
  for (size_t site = 0; site < used.size(); ++site) {
    if (used[site] != 0) faces.push_back(faces_[site]);
  }
  return faces;
}

}  // namespace branchline::perf_compat::report
