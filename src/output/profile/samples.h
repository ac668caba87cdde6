#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "base/warnings.h"
#include "output/profile/compiler.h"
#include "output/profile/survey.h"

namespace branchline::output::profile {

// A function's counts as LLVM and GCC take them: by line from its start, and by inlined call.
struct Samples {
  struct Line {
    uint32_t offset;
    uint32_t discriminator;

    auto operator<=>(const Line&) const = default;
  };
  struct Body {
    uint64_t count = 0;
    std::map<std::string_view, uint64_t> callees;
  };

  void add(const Samples& other);

  uint64_t entries = 0;
  uint64_t total = 0;
  uint64_t checksum = 0;     // with pseudo-probes
  bool was_inlined = false;  // with contexts
  std::map<Line, Body> lines;
  std::map<std::pair<Line, std::string_view>, Samples> inlined;
};

// By name, which is all that the compilers look a function up by.
using SampleProfile = std::map<std::string_view, Samples>;

// Scales the counts if one of them, or `largest`, exceeds the limit.
void fit(SampleProfile& profile, uint64_t limit, uint64_t largest, Warnings& warnings);

// No count in it exceeds `limit`.
SampleProfile sample_profile(const Executed& executed, const Survey& survey, const Compiler& reader,
                             uint64_t limit, Warnings& warnings);

}  // namespace branchline::output::profile
