#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "output/profile/counts.h"
#include "output/profile/target.h"

namespace branchline::output::profile {

// Code that the linker moves as one.
struct Movable {
  uint64_t start;
  uint64_t size;
};
using MovableAt = std::function<std::optional<Movable>(uint64_t offset)>;

// The symbol that covers an offset.
std::optional<Movable> symbol_at(const Target& target, uint64_t offset);

// The starts of those that ran, with callers near their callees and the hottest first.
std::vector<uint64_t> starts_by_calls(const Counts& ran, const Edges& ranges,
                                      const MovableAt& movable_at);

// What the linker calls the symbol at an offset. Empty for code that the linker makes itself.
std::string_view name_for_linker(const Target& target, uint64_t offset);

}  // namespace branchline::output::profile
