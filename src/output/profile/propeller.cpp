// Propeller's two files. One tells clang the order of each function's hot blocks, and clang puts
// the rest in a section of their own, FUNCTION.cold. The other tells lld the order of the sections.

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_set>

#include "base/error.h"
#include "base/text.h"
#include "base/wording.h"
#include "output/profile/block_flow.h"
#include "output/profile/call_graph.h"
#include "output/profile/cluster_names.h"
#include "output/profile/layout.h"
#include "output/profile/names.h"
#include "query/layout/ext_tsp.h"

namespace branchline::output::profile {
namespace {

using symbols::BlockMap;

// A function of which something ran.
struct HotFunction {
  std::vector<uint32_t> blocks;  // those that stay, by their index in the map; the entry is first
  query::layout::Graph graph;    // of those
  std::vector<uint32_t> ids;     // the same, in their new order
  uint64_t size = 0;             // of those
  bool has_cold_part = false;
  bool has_hot_landing_pad = false;
  bool is_listed = false;
};

using HotFunctions = std::map<uint64_t, HotFunction>;  // by entry

HotFunctions hot_functions(const BlockMap& map, const BlockFlow& flow) {
  HotFunctions functions;
  std::vector<HotFunction*> by_number(map.entries.size());
  for (size_t index = 0; index < map.blocks.size(); ++index) {
    if (flow.counts[index] == 0) continue;
    const BlockMap::Block& block = map.blocks[index];
    HotFunction*& function = by_number[block.function];
    if (function == nullptr) function = &functions[map.entries[block.function]];
    function->has_hot_landing_pad |= block.is_landing_pad;
  }

  std::vector<uint32_t> nodes(map.blocks.size());
  for (const bool takes_entries : {true, false}) {
    for (size_t index = 0; index < map.blocks.size(); ++index) {
      const BlockMap::Block& block = map.blocks[index];
      HotFunction* function = by_number[block.function];
      if (function == nullptr || block.is_entry != takes_entries) continue;
      // A function's landing pads must share a section. If they did not, clang would move them all
      // to a third.
      if (flow.counts[index] == 0 && !block.is_entry &&
          !(block.is_landing_pad && function->has_hot_landing_pad)) {
        function->has_cold_part = true;
        continue;
      }
      nodes[index] = function->blocks.size();
      function->blocks.push_back(index);
      function->graph.nodes.push_back(
          {block.size, static_cast<double>(flow.counts[index]) * block.size});
      function->size += block.size;
    }
  }
  for (const auto& edge : flow.edges) {
    by_number[map.blocks[edge.from].function]->graph.edges.push_back(
        {nodes[edge.from], nodes[edge.to], edge.count, edge.if_adjacent});
  }
  return functions;
}

void order_blocks(HotFunction& function, const BlockMap& map, const BlockFlow& flow) {
  query::layout::Order order = query::layout::ext_tsp_order(function.graph);
  // Landing pads that are here only for the sake of another.
  std::stable_partition(order.begin() + 1, order.end(),
                        [&](uint32_t node) { return flow.counts[function.blocks[node]] != 0; });
  std::unordered_set<uint32_t> listed;  // the clones of a block have its ID
  for (const uint32_t node : order) {
    const uint32_t id = map.blocks[function.blocks[node]].id;
    if (listed.insert(id).second) function.ids.push_back(id);
  }
}

// Version 1 of the cluster file came with clang 18. Clang 17 wrote the same map as its successors.
enum class ClusterSyntax : uint8_t { kClang16, kClang17, kVersion1 };

ClusterSyntax cluster_syntax(const BlockMap& map, const Target& target) {
  if (map.oldest_version < 2) return ClusterSyntax::kClang16;
  return target.section(".comment").find("clang version 17.") != std::string_view::npos
             ? ClusterSyntax::kClang17
             : ClusterSyntax::kVersion1;
}

std::string cluster_text(HotFunctions& functions, ClusterSyntax syntax, const Request& request) {
  std::vector<uint64_t> entries;
  for (const auto& [entry, function] : functions) entries.push_back(entry);
  const std::vector<ClusterName> names =
      cluster_names(request.target, entries, syntax != ClusterSyntax::kClang16);

  std::string text = syntax == ClusterSyntax::kVersion1 ? "v1\n" : "";
  std::vector<std::string_view> left_out;
  for (size_t index = 0; auto& [entry, function] : functions) {
    const auto& [aliases, unit] = names[index++];
    function.is_listed = !aliases.empty();
    if (!function.is_listed) {
      left_out.push_back(name_for_linker(request.target, entry));
    } else if (syntax == ClusterSyntax::kVersion1) {
      if (!unit.empty()) append(text, "m {}\n", unit);
      append(text, "f {}\nc {}\n", fmt::join(aliases, " "), fmt::join(function.ids, " "));
    } else {
      append(text, "!{}{}{}\n!!{}\n", fmt::join(aliases, "/"), unit.empty() ? "" : " M=", unit,
             fmt::join(function.ids, " "));
    }
  }

  const size_t unnamed = std::erase(left_out, "");
  if (unnamed == functions.size()) {
    throw Error(
        "{} has no symbols for the code that ran; give the binary as it was before it was stripped",
        request.target.name());
  }
  if (unnamed != 0) {
    request.warnings.add(fmt::format(
        "left out {} without a symbol; give the binary as it was before it was stripped",
        counted(unnamed, "function")));
  }
  if (!left_out.empty()) {
    request.warnings.add(fmt::format(
        "left out {} that clang could not tell from another of its name, such as {}; build with "
        "-funique-internal-linkage-names",
        counted(left_out.size(), "function"), printable(left_out.front())));
  }
  return text;
}

std::string section_order(const HotFunctions& functions, const BlockMap& map, const Edges& ranges,
                          const Request& request) {
  // Code without a map, such as a static library's, is put in order too.
  const auto movable_at = [&](uint64_t offset) -> std::optional<Movable> {
    const std::optional<uint32_t> block = block_at(map, offset);
    const auto found =
        block ? functions.find(map.entries[map.blocks[*block].function]) : functions.end();
    if (found == functions.end()) return symbol_at(request.target, offset);
    return Movable{found->first, found->second.size};
  };
  std::string hot;
  std::string cold;
  std::unordered_set<std::string> listed;
  for (const uint64_t start : starts_by_calls(request.ran, ranges, movable_at)) {
    const std::string name = on_one_line(name_for_linker(request.target, start));
    if (name.empty()) continue;
    const auto found = functions.find(start);
    const bool is_split =
        found != functions.end() && found->second.is_listed && found->second.has_cold_part;
    if (listed.insert(name).second) hot += name + '\n';
    if (is_split && listed.insert(name + ".cold").second) cold += name + ".cold\n";
  }
  return hot + cold;
}

std::string layout_summary(const HotFunctions& functions, const BlockMap& map,
                           const Target& target) {
  uint64_t hot = 0;
  uint64_t all = 0;
  size_t listed = 0;
  for (const BlockMap::Block& block : map.blocks) all += block.size;
  for (const auto& [entry, function] : functions) {
    hot += function.size;
    listed += function.is_listed ? 1 : 0;
  }
  return fmt::format("laid out {} of the {} of {}; {} of {} bytes are hot", listed,
                     counted(map.entries.size(), "function"), target.name(), hot, all);
}

void check_for_block_map(const Target& target) {
  if (target.is_module()) {
    throw Error("{} is a kernel module, for which --format propeller is not supported",
                target.name());
  }
  const auto binary = files::Binary::view(target.image().bytes());
  if (binary == nullptr || !symbols::has_block_map(*binary)) {
    throw Error(
        "{} has no basic block address map; build it with clang's -fbasic-block-address-map, or "
        "before clang 19 with -fbasic-block-sections=labels",
        target.name());
  }
}

Profile write_propeller(const Request& request) {
  const Target& target = request.target;
  const BlockMap map =
      symbols::read_block_map(*files::Binary::view(target.image().bytes()), target.name());
  const Edges ranges = request.ran.ranges(target);
  const BlockFlow flow(map, request.ran, ranges, target);
  HotFunctions functions = hot_functions(map, flow);
  if (functions.empty()) {
    throw Error("the basic block address map of {} has none of the code that ran", target.name());
  }
  std::vector<HotFunction*> all;
  for (auto& [entry, function] : functions) all.push_back(&function);
  request.pool.for_each(all.size(),
                        [&](size_t index, unsigned) { order_blocks(*all[index], map, flow); });

  std::string clusters = cluster_text(functions, cluster_syntax(map, target), request);
  return {std::move(clusters), section_order(functions, map, ranges, request),
          layout_summary(functions, map, target)};
}

}  // namespace

const Format kPropeller = {
    .name = "propeller",
    .help = "for clang -fbasic-block-sections=list=",
    .extension = "clusters",
    .uses_lines = false,
    .second = {"symbol-order", "with propeller: also write this, for lld's --symbol-ordering-file",
               "order"},
    .check = check_for_block_map,
    .write = write_propeller};

}  // namespace branchline::output::profile
