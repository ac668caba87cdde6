#pragma once

#include <cstdint>
#include <map>
#include <tuple>

#include "output/profile/counts.h"
#include "output/profile/target.h"
#include "symbols/image.h"

namespace branchline::output::profile {

// Where the branches led that left the target.
class Departures {
 public:
  void add(uint64_t from, const symbols::Image& image, uint64_t to, uint64_t count) {
    counts_[{from, &image, to}] += count;
  }
  void add(const Departures& other);

  // Adds the callees of indirect calls by name. The images must still be there.
  void name_callees(const Target& target, Counts& ran) const;

 private:
  std::map<std::tuple<uint64_t, const symbols::Image*, uint64_t>, uint64_t> counts_;
};

}  // namespace branchline::output::profile
