#pragma once

#include <cstdint>
#include <string_view>

namespace branchline::output::profile {

// What a compiler has packed into a discriminator.
struct Discriminator {
  uint32_t base = 0;    // tells the blocks of one line apart
  uint32_t factor = 1;  // how many iterations one pass through unrolled or vectorized code is
  uint32_t copy = 0;    // tells apart the copies of a loop, whose counts add up
};

// What made a unit, or what a profile is for.
struct Compiler {
  enum class Family : uint8_t { kOther, kGcc, kLlvm };

  // From DW_AT_producer.
  static Compiler named(std::string_view producer);

  // Whether its producer lists GCC's options, and none of them optimises.
  static bool is_unoptimised(std::string_view producer);

  // GCC looks counts up by discriminator from version 13 on.
  bool uses_discriminators() const { return family != Family::kGcc || version >= 13; }
  // Version 3 of GCC's format came with GCC 16, and with it names that keep their dots.
  bool reads_gcov_3() const { return family == Family::kGcc && version >= 16; }
  Discriminator unpack(uint32_t discriminator) const;
  // Whether it holds one of LLVM's pseudo-probes instead.
  bool is_probe(uint32_t discriminator) const {
    return family == Family::kLlvm && (discriminator & 7) == 7;
  }

  Family family = Family::kOther;
  unsigned version = 0;  // of GCC
};

}  // namespace branchline::output::profile
