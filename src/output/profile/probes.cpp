#include "output/profile/probes.h"

#include <set>
#include <unordered_map>

#include "base/md5.h"
#include "symbols/dwarf/cursor.h"

namespace branchline::output::profile {
namespace {

using symbols::dwarf::Cursor;

// By the hash of each one's name.
std::unordered_map<uint64_t, ProbeTree::Copy> described_functions(const Target& target) {
  std::unordered_map<uint64_t, ProbeTree::Copy> functions;
  for (Cursor list(target.section(".pseudo_probe_desc"), 0, {}); !list.at_end();) {
    ProbeTree::Copy& copy = functions[list.number(8)];
    copy.checksum = list.number(8);
    copy.name = list.take(list.uleb());
  }
  return functions;
}

// The section has a tree for each function: its probes, and then the calls inlined into it. Since
// LLVM 16, each probe is placed from the one before, and the first from the start of a symbol.
// Functions and symbols are known by the hashes of their names.
class ProbeReader {
 public:
  explicit ProbeReader(const Target& target)
      : described_(described_functions(target)), section_(target.section(".pseudo_probe"), 0, {}) {
    for (const auto& symbol : target.symbols().entries()) {
      if (target.is_in_plt(symbol.start)) continue;
      uint64_t& start =
          symbols_.try_emplace(md5_prefix(symbol.linkage_name), symbol.linkage_name, symbol.start)
              .first->second.second;
      if (start != symbol.start) start = kOutside;
    }
  }

  // False at the end.
  bool read(ProbeTree& tree) {
    tree.copies.clear();
    tree.probes.clear();
    std::vector<std::pair<uint32_t, uint64_t>> open;  // each copy, and its calls that are to come
    while (!section_.at_end() && (tree.copies.empty() || !open.empty())) {
      const uint32_t call = open.empty() ? 0 : section_.uleb();
      const uint64_t hash = section_.number(8);
      const auto known = described_.find(hash);
      ProbeTree::Copy& copy =
          tree.copies.emplace_back(known != described_.end() ? known->second : ProbeTree::Copy{});
      copy.call = call;
      copy.depth = open.size();
      if (open.empty()) {
        start_at(hash, tree);
      } else {
        copy.parent = open.back().first;
        --open.back().second;
      }
      const uint64_t probes = section_.uleb();
      open.emplace_back(tree.copies.size() - 1, section_.uleb());
      read_probes(probes, tree);
      while (!open.empty() && open.back().second == 0) open.pop_back();
    }
    return !tree.copies.empty();
  }

 private:
  void start_at(uint64_t hash, ProbeTree& tree) {
    const auto found = symbols_.find(hash);
    position_ = found != symbols_.end() ? found->second.second : kOutside;
    if (tree.probes.empty()) tree.symbol = found != symbols_.end() ? found->second.first : "";
  }

  void read_probes(uint64_t count, ProbeTree& tree) {
    constexpr uint8_t kKind = 0x0f, kSentinel = 0x20, kHasDiscriminator = 0x40, kRelative = 0x80;
    for (; count != 0 && !section_.at_end(); --count) {
      const uint32_t number = section_.uleb();
      const uint8_t flags = section_.byte();
      if ((flags & kRelative) == 0) {
        const uint64_t symbol = section_.number(8);
        position_ = kOutside;
        if ((flags & kSentinel) != 0) start_at(symbol, tree);
      } else if (const uint64_t distance = section_.sleb(); position_ != kOutside) {
        position_ += distance;
      }
      if ((flags & kHasDiscriminator) != 0) section_.uleb();
      if ((flags & kSentinel) != 0 || position_ == kOutside) continue;
      tree.probes.push_back({position_, static_cast<uint32_t>(tree.copies.size() - 1), number,
                             static_cast<ProbeTree::Probe::Kind>(flags & kKind)});
    }
  }

  std::unordered_map<uint64_t, std::pair<std::string_view, uint64_t>>
      symbols_;  // with their starts
  std::unordered_map<uint64_t, ProbeTree::Copy> described_;
  Cursor section_;
  uint64_t position_ = kOutside;
};

}  // namespace

void for_each_probe_tree(const Target& target, const std::function<void(const ProbeTree&)>& visit) {
  if (!has_probes(target)) return;
  ProbeReader reader(target);
  for (ProbeTree tree; reader.read(tree);) {
    if (!tree.probes.empty()) visit(tree);
  }
}

std::vector<uint64_t> folded_functions(const Target& target) {
  const auto described = described_functions(target);
  std::vector<uint64_t> starts;
  for (const auto& symbol : target.symbols().entries()) {
    const auto aliases = target.symbols().aliases(symbol.start);
    if (aliases.size() < 2 || &symbol != aliases.data()) continue;
    std::set<std::string_view> names;  // one may be in two tables
    for (const auto& alias : aliases) {
      if (described.contains(md5_prefix(alias.linkage_name))) names.insert(alias.linkage_name);
    }
    if (names.size() > 1) starts.push_back(symbol.start);
  }
  return starts;
}

ProbeCounts count_probes(const Executed& executed) {
  ProbeCounts counts;
  for_each_probe_tree(executed.target, [&](const ProbeTree& tree) {
    std::map<std::pair<uint32_t, uint32_t>, uint64_t> sums;  // by copy and block
    for (const auto& [position, copy, block, kind] : tree.probes) {
      if (kind == ProbeTree::Probe::Kind::kBlock)
        sums[{copy, block}] += executed.counts.at(position);
    }
    // Of the blocks at one position, those before the last have no code left.
    for (const auto& [position, copy, block, kind] : tree.probes) {
      if (kind != ProbeTree::Probe::Kind::kBlock) continue;
      counts[{position, tree.copies[copy].depth}] = sums[{copy, block}];
    }
  });
  return counts;
}

}  // namespace branchline::output::profile
