#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <memory_resource>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/huge_pages.h"
#include "perf_compat/report/row.h"

namespace branchline::perf_compat::report {

// Sorts by address and site, and adds up the counts of one address whose sites have the same entry
// in `groups`. Such sites must be numbered consecutively, and the first stands for them.
void add_up(std::pmr::vector<AddressCount>& counts, std::pmr::vector<AddressCount>& spare,
            std::span<const uint32_t> groups);

// The rows of a trace's instructions without a symbol: one for each address. A stripped program has
// hundreds of thousands, so they are only sorted, never hashed, and each becomes a Row as it is
// shown.
class AddressRows {
 public:
  // Takes the counts of the sites that have a face. They must outlive this.
  void add(std::span<const AddressCount> counts, std::vector<std::optional<Face>> faces) {
    parts_.push_back({counts, std::move(faces)});
  }

  // `compare` orders the keys of two faces.
  void sort(const std::function<std::strong_ordering(const Face&, const Face&)>& compare);

  // Once sorted: heaviest first, then by address, then by keys.
  size_t size() const { return counts_.size(); }
  Row operator[](size_t index) const {
    const AddressCount& count = counts_[index];
    Row row{faces_[count.site], {count.weight, count.weight.period}};
    row.face.address = count.address;
    return row;
  }
  // Those that some row has, but for its address.
  std::vector<Face> faces() const;

 private:
  struct Part {
    std::span<const AddressCount> counts;
    std::vector<std::optional<Face>> faces;  // by site
  };

  std::vector<Part> parts_;
  std::vector<Face> faces_;  // by the sites of `counts_`
  std::pmr::vector<AddressCount> counts_{huge_pages()};
};

}  // namespace branchline::perf_compat::report
