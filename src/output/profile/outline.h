#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "output/profile/samples.h"
#include "output/profile/target.h"

namespace branchline::output::profile {

// Where clang looks a function's counts up, and which instructions give them: its pseudo-probes or
// its lines. It is worked out once, and serves all contexts.
struct Outline {
  // The function itself, and then each call that was inlined. Parents come first.
  struct Copy {
    std::string_view name;
    uint64_t checksum;
    uint32_t parent;
    Samples::Line call;
    bool has_lost_call;  // the optimiser merged it with another, which left it no place
  };

  struct Slot {
    uint32_t copy;
    Samples::Line line;
  };

  struct Point {
    uint64_t position;
    uint32_t slot;
    uint32_t factor;  // see Discriminator
    uint8_t length;   // of its instruction, if that may be a call; else 0
    bool is_indirect;
  };

  // The call or jump that has a byte at this position. Null if clang could not find it again.
  const Point* call_at(uint64_t position) const;

  std::vector<Copy> copies;
  std::vector<Slot> slots;
  std::vector<Point> points;  // by position
  bool is_too_large_to_inline = false;
};

// By where each function starts. Those that the binary does not describe are left out.
using Outlines = std::unordered_map<uint64_t, Outline>;

// `starts` is sorted.
Outlines outlines_of(const Target& target, std::span<const uint64_t> starts, bool by_probes,
                     Warnings& warnings);

}  // namespace branchline::output::profile
