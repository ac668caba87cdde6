#pragma once

// With -fpseudo-probe-for-profiling, clang lists where each block and each call of the source has
// ended up, however often it has copied them.

#include <cstdint>
#include <functional>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "output/profile/executed.h"

namespace branchline::output::profile {

// The probes of one function, or of a part that was split off it.
struct ProbeTree {
  // The function itself, and then each call that was inlined.
  struct Copy {
    std::string_view name;  // empty if the binary does not describe it
    uint64_t checksum;      // of its control flow in the source
    uint32_t parent;
    uint32_t call;  // the parent's probe
    uint32_t depth;
  };

  struct Probe {
    enum class Kind : uint8_t { kBlock, kIndirectCall, kDirectCall };

    uint64_t position;
    uint32_t copy;
    uint32_t number;
    Kind kind;
  };

  // Whether the function is that symbol's own. Clang also starts a tree for code that it has
  // inlined from no call of the source, such as a thread_local's wrapper.
  bool is_of_symbol() const { return is_part_of(symbol, copies[0].name); }
  // "f", "f.cold" and "f.resume" are parts of "f".
  static bool is_part_of(std::string_view symbol, std::string_view name) {
    return symbol.starts_with(name) && (symbol.size() == name.size() || symbol[name.size()] == '.');
  }

  std::string_view symbol;    // that the probes are placed by
  std::vector<Copy> copies;   // parents first
  std::vector<Probe> probes;  // by copy
};

inline bool has_probes(const Target& target) { return target.has_section(".pseudo_probe"); }

// Leaves out the functions whose symbols have namesakes, since probes are placed by symbol.
void for_each_probe_tree(const Target& target, const std::function<void(const ProbeTree&)>& visit);

// Where the code starts that the linker has made one for several functions with probes.
std::vector<uint64_t> folded_functions(const Target& target);

// How often a block ran in all its copies, by the position of each and by the number of inlined
// calls that it is in. Empty for a binary without probes.
using ProbeCounts = std::map<std::pair<uint64_t, size_t>, uint64_t>;

ProbeCounts count_probes(const Executed& executed);

}  // namespace branchline::output::profile
