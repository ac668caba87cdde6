#include "output/profile/probes.h"

#include <unordered_map>
#include <vector>

#include "symbols/dwarf/cursor.h"

namespace branchline::output::profile {
namespace {

using symbols::dwarf::Cursor;

// Where each function starts, by the hash that probes know it by. Namesakes are left out.
std::unordered_map<uint64_t, uint64_t> function_starts(const Target& target) {
  std::unordered_map<std::string_view, uint64_t> by_name;
  for (const auto& symbol : target.symbols().entries()) {
    uint64_t& start = by_name.try_emplace(symbol.linkage_name, symbol.start).first->second;
    if (start != symbol.start) start = kOutside;
  }
  std::unordered_map<uint64_t, uint64_t> starts;
  for (Cursor list(target.section(".pseudo_probe_desc"), 0, {}); !list.at_end();) {
    const uint64_t hash = list.number(8);
    list.take(8);  // a checksum of its control flow
    const auto symbol = by_name.find(list.take(list.uleb()));
    if (symbol != by_name.end()) starts[hash] = symbol->second;
  }
  return starts;
}

// The section has a tree for each function: its probes, and then the calls inlined into it. Since
// LLVM 16, each probe is placed from the one before, and the first from the function's start.
class Reader {
 public:
  explicit Reader(const Executed& executed)
      : executed_(executed),
        starts_(function_starts(executed.target)),
        section_(executed.target.section(".pseudo_probe"), 0, {}) {}

  ProbeCounts read() {
    std::vector<uint64_t> calls_left;  // in each function that is being read
    while (!section_.at_end()) {
      while (!calls_left.empty() && calls_left.back() == 0) calls_left.pop_back();
      if (!calls_left.empty()) {
        --calls_left.back();
        section_.uleb();  // the probe of the call
      }
      const uint64_t hash = section_.number(8);
      if (calls_left.empty()) position_ = start_of(hash);
      const uint64_t probes = section_.uleb();
      const uint64_t calls = section_.uleb();
      read_probes(probes, calls_left.size());
      calls_left.push_back(calls);
    }
    return std::move(counts_);
  }

 private:
  uint64_t start_of(uint64_t hash) const {
    const auto found = starts_.find(hash);
    return found != starts_.end() ? found->second : kOutside;
  }

  void read_probes(uint64_t count, size_t depth) {
    constexpr uint8_t kKind = 0x0f, kSentinel = 0x20, kHasDiscriminator = 0x40, kRelative = 0x80;
    std::map<uint64_t, uint64_t> sums;    // by block
    std::map<uint64_t, uint64_t> blocks;  // by position; those before the last have no code left
    for (; count != 0 && !section_.at_end(); --count) {
      const uint64_t block = section_.uleb();
      const uint8_t flags = section_.byte();
      if ((flags & kRelative) == 0) {
        const uint64_t part = section_.number(8);
        position_ = (flags & kSentinel) != 0 ? start_of(part) : kOutside;
      } else if (const uint64_t distance = section_.sleb(); position_ != kOutside) {
        position_ += distance;
      }
      if ((flags & kHasDiscriminator) != 0) section_.uleb();
      if ((flags & (kKind | kSentinel)) != 0 || position_ == kOutside) continue;
      sums[block] += executed_.counts.at(position_);
      blocks[position_] = block;
    }
    for (const auto& [position, block] : blocks) counts_[{position, depth}] = sums[block];
  }

  const Executed& executed_;
  std::unordered_map<uint64_t, uint64_t> starts_;
  Cursor section_;
  uint64_t position_ = kOutside;
  ProbeCounts counts_;
};

}  // namespace

ProbeCounts count_probes(const Executed& executed) {
  return executed.target.has_section(".pseudo_probe") ? Reader(executed).read() : ProbeCounts();
}

}  // namespace branchline::output::profile
