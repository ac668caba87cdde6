#include "output/profile/call_graph.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "query/layout/call_chains.h"

namespace branchline::output::profile {

std::optional<Movable> symbol_at(const Target& target, uint64_t offset) {
  const auto* symbol = target.symbols().find(offset);
  if (symbol == nullptr) return std::nullopt;
  return Movable{symbol->start, symbol->size};
}

std::vector<uint64_t> starts_by_calls(const Counts& ran, const Edges& ranges,
                                      const MovableAt& movable_at) {
  query::layout::Graph graph;
  std::vector<uint64_t> starts;
  std::unordered_map<uint64_t, uint32_t> nodes;  // by start
  const auto node_at = [&](uint64_t offset) -> std::optional<uint32_t> {
    const std::optional<Movable> code = offset != kOutside ? movable_at(offset) : std::nullopt;
    if (!code) return std::nullopt;
    const auto [node, is_new] = nodes.try_emplace(code->start, starts.size());
    if (is_new) {
      starts.push_back(code->start);
      graph.nodes.push_back({code->size, 0});
    }
    return node->second;
  };

  for (const auto [first, last, count] : ranges) {
    if (const auto node = node_at(first)) {
      graph.nodes[*node].heat += static_cast<double>(count) * static_cast<double>(last - first);
    }
  }
  for (const auto [from, to, count] : ran.branches()) {
    const auto caller = node_at(from);
    const auto callee = node_at(to);
    // A range leaves out its last instruction, and some samples have no ranges at all.
    if (caller) graph.nodes[*caller].heat += static_cast<double>(count);
    if (caller && callee && starts[*callee] == to) graph.edges.push_back({*caller, *callee, count});
  }

  std::vector<uint64_t> ordered;
  for (const uint32_t node : query::layout::call_chain_order(graph))
    ordered.push_back(starts[node]);
  return ordered;
}

std::string_view name_for_linker(const Target& target, uint64_t offset) {
  using Kind = symbols::SymbolTable::Kind;
  // lld's names for the thunks that extend a branch's reach, or avoid an erratum.
  constexpr std::array<std::string_view, 4> kThunks = {"__AArch64", "__CortexA", "__ARMv",
                                                       "__Thumbv"};
  const auto* symbol = target.symbols().find(offset);
  if (symbol == nullptr || symbol->kind == Kind::kStub || symbol->kind == Kind::kStubs) return "";
  const std::string_view name = symbol->linkage_name;
  if (std::ranges::any_of(kThunks, [&](auto start) { return name.starts_with(start); })) return "";
  return name.substr(0, name.find('@'));
}

}  // namespace branchline::output::profile
