#pragma once

#include <cstdint>
#include <memory_resource>
#include <span>
#include <variant>
#include <vector>

#include "perf_compat/report/stable_map.h"
#include "perf_compat/report/tally.h"
#include "perf_compat/samples/sample.h"
#include "symbols/resolver.h"

namespace branchline::perf_compat::report {

// Adds up the instructions of a trace. An address is resolved once for all that follow it in its
// function.
class InstructionCounts {
 public:
  struct Hash {
    size_t operator()(const Site& site) const;
    size_t operator()(const Origin& origin) const;
  };
  using Functions = StableMap<Site, Weight, Hash>;

  explicit InstructionCounts(symbols::ImageStore& images) : images_(images) {}

  // The sample, at each of the offsets `starts` from its address.
  void add(const Origin& origin, const samples::Sample& sample, std::span<const uint16_t> starts);

  const Functions& functions() const { return functions_; }
  AddressCounts addresses() const { return {sites_, addresses_}; }

 private:
  // Addresses that are in one function, or in none.
  struct Stretch {
    const Origin* origin = nullptr;
    uint64_t version = 0;
    uint64_t first = 0;
    uint64_t size = 0;
    Weight* function = nullptr;
    // Without a function:
    uint64_t bias = 0;
    uint32_t site = 0;
  };

  // Where in `addresses_` an address was last put.
  struct Hint {
    uint32_t address = 0;
    uint32_t position = 0;
  };

  bool holds(const Stretch& stretch, const samples::Sample& sample, uint64_t address) const;
  void enter_stretch(const samples::Sample& sample, uint64_t address);
  void add_address(const AddressCount& count);
  void make_room();

  symbols::ImageStore& images_;
  StableMap<Origin, std::monostate, Hash> origins_;
  const Origin* origin_ = nullptr;  // the last one
  Stretch stretch_;
  std::vector<Stretch> recent_;  // by address

  Functions functions_;
  StableMap<Site, uint32_t, Hash> site_numbers_;
  std::vector<const Site*> sites_;
  std::pmr::vector<AddressCount> addresses_{huge_pages()};
  std::vector<Hint> hints_;  // by the low bits of an address
};

}  // namespace branchline::perf_compat::report
