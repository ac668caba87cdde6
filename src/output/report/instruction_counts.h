#pragma once

#include <cstdint>
#include <span>
#include <variant>
#include <vector>

#include "analysis/sample.h"
#include "code/resolver.h"
#include "output/report/stable_map.h"
#include "output/report/tally.h"

namespace branchline::output::report {

// Adds up the instructions of a trace. An address is resolved once for all that follow it in its
// function, and code without a symbol, where each address has a count of its own, takes little
// room.
class InstructionCounts {
 public:
  struct Key {
    const Origin* origin;  // without a place
    Place place;

    bool operator==(const Key&) const = default;
  };
  struct Hash {
    size_t operator()(const Key& key) const;
    size_t operator()(const Origin& origin) const;
  };
  using Counts = StableMap<Key, Weight, Hash>;

  explicit InstructionCounts(code::ImageStore& images) : images_(images) {}

  // The sample, at each of the offsets `starts` from its address.
  void add(const Origin& origin, const analysis::Sample& sample, std::span<const uint16_t> starts);

  const Counts& counts() const { return counts_; }

 private:
  // Addresses that are in one function, or in none.
  struct Stretch {
    Key key{};  // of the first
    uint64_t version = 0;
    uint64_t first = 0;
    uint64_t size = 0;
    Weight* weight = nullptr;  // null without a symbol
  };

  const Stretch& stretch_at(const analysis::Sample& sample, uint64_t address);

  code::ImageStore& images_;
  StableMap<Origin, std::monostate, Hash> origins_;
  Counts counts_;
  const Origin* origin_ = nullptr;  // the last one
  Stretch stretch_;
  std::vector<Stretch> recent_;  // by address
};

}  // namespace branchline::output::report
