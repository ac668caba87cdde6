#include "output/profile/outline.h"

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>

#include "base/error.h"
#include "base/text.h"
#include "output/profile/names.h"
#include "output/profile/probes.h"
#include "output/profile/survey.h"

namespace branchline::output::profile {
namespace {

// Deeper inlining is taken for damage.
constexpr uint32_t kMostInlined = 256;

class OutlineBuilder {
 public:
  OutlineBuilder(std::string_view name, uint64_t checksum) {
    outline_.copies.push_back({name, checksum});
  }

  std::string_view name() const { return outline_.copies[0].name; }

  uint32_t copy(const Outline::Copy& copy) {
    const auto [entry, is_new] =
        copies_.try_emplace({copy.parent, copy.call, copy.name}, outline_.copies.size());
    if (is_new) outline_.copies.push_back(copy);
    return entry->second;
  }

  std::optional<uint32_t> known_copy(uint32_t parent, uint32_t call, std::string_view name) const {
    const auto found = copies_.find({parent, {call, 0}, name});
    return found != copies_.end() ? std::optional(found->second) : std::nullopt;
  }

  uint32_t slot(uint32_t copy, Samples::Line line) {
    const auto [entry, is_new] = slots_.try_emplace({copy, line}, outline_.slots.size());
    if (is_new) outline_.slots.push_back({copy, line});
    return entry->second;
  }

  void add(const Outline::Point& point) { outline_.points.push_back(point); }

  Outline finish() {
    std::ranges::stable_sort(outline_.points, {}, &Outline::Point::position);
    // Clang inlines a hot call up to a cost of 3000. A line or a probe costs 10 or more, and an
    // instruction 5, though unrolling may have made several of one.
    constexpr ptrdiff_t kMostSlots = 400;
    constexpr ptrdiff_t kMostPoints = 2000;
    const auto copy_of = [this](const Outline::Point& point) {
      return outline_.slots[point.slot].copy;
    };
    outline_.is_too_large_to_inline =
        std::ranges::count(outline_.slots, 0U, &Outline::Slot::copy) > kMostSlots ||
        std::ranges::count(outline_.points, 0U, copy_of) > kMostPoints;
    return std::move(outline_);
  }

 private:
  Outline outline_;
  std::map<std::tuple<uint32_t, Samples::Line, std::string_view>, uint32_t> copies_;
  std::map<std::pair<uint32_t, Samples::Line>, uint32_t> slots_;
};

void add_probes(const Target& target, const ProbeTree& tree, OutlineBuilder& builder) {
  using Kind = ProbeTree::Probe::Kind;
  const ProbeTree::Copy& root = tree.copies[0];
  std::vector<std::optional<uint32_t>> copies = {
      root.name == builder.name() ? 0 : builder.copy({root.name, root.checksum, 0, {0, 0}, true})};
  for (const ProbeTree::Copy& copy : std::span(tree.copies).subspan(1)) {
    const std::optional<uint32_t> parent = copies[copy.parent];
    copies.emplace_back();
    if (!parent || copy.name.empty() || copy.depth > kMostInlined) continue;
    copies.back() =
        builder.copy({copy.name, copy.checksum, *parent, {copy.call, 0}, copy.call == 0});
  }
  for (const auto& [position, own_copy, number, kind] : tree.probes) {
    const std::optional<uint32_t> copy = copies[own_copy];
    if (!copy) continue;
    const auto call = kind != Kind::kBlock ? target.instruction_at(position) : std::nullopt;
    builder.add({position, builder.slot(*copy, {number, 0}), 1,
                 static_cast<uint8_t>(call ? call->length : 0), kind == Kind::kIndirectCall});
  }
}

// The number of a call's probe is in its discriminator too. Its top bits may serve for a line's.
uint32_t probe_in(uint32_t discriminator) {
  return discriminator >> 3 & ((discriminator >> 28 & 1) != 0 ? 0x1fff : 0xffff);
}

// Clang 19 lists the probes of calls only for x86.
void add_calls_by_lines(const Target& target, uint64_t start, OutlineBuilder& builder) {
  constexpr Compiler kClang{Compiler::Family::kLlvm};
  const symbols::SourceLines& lines = target.source_lines();
  for (const symbols::LineRow& row : lines.rows_of_function(start)) {
    if (!kClang.is_probe(row.source.discriminator)) continue;
    for (uint64_t at = row.start; at - row.start < row.size;) {
      const auto call = target.instruction_at(at);
      if (!call) break;
      const uint64_t position = std::exchange(at, at + call->length);
      const bool is_indirect =
          call->exit == isa::Exit::kIndirectCall || call->exit == isa::Exit::kIndirectJump;
      // The first branch with a call's line is that call, if only as a jump.
      if (!is_indirect && call->exit != isa::Exit::kCall && call->exit != isa::Exit::kJump)
        continue;
      const std::vector<symbols::SourceFrame> frames = lines.frames_at(position);
      std::optional<uint32_t> copy = 0;
      for (size_t outer = frames.size(); outer > 1 && copy; --outer) {
        copy = builder.known_copy(*copy, probe_in(frames[outer - 1].at.discriminator),
                                  frames[outer - 2].name);
      }
      if (copy) {
        builder.add({position, builder.slot(*copy, {probe_in(row.source.discriminator), 0}), 1,
                     static_cast<uint8_t>(call->length), is_indirect});
      }
      break;
    }
  }
}

using TreesByFunction = std::map<uint64_t, std::vector<ProbeTree>>;

// Clang 19 places the probes of a part that it has split off as if that followed the rest.
void refuse_split_functions(const Target& target, const TreesByFunction& functions) {
  for (const auto& symbol : target.symbols().entries()) {
    const std::string_view name = symbol.linkage_name;
    if (!name.ends_with(".cold") && name.find(".__part.") == name.npos) continue;
    const auto* whole = target.functions().at(symbol.start).function;
    const auto trees = whole != nullptr ? functions.find(whole->start) : functions.end();
    if (trees == functions.end() ||
        std::ranges::count(trees->second, name, &ProbeTree::symbol) != 0)
      continue;
    throw Error(
        "{} has pseudo-probes in functions that were split, such as {}, and clang misplaces those; "
        "trace a build without -fbasic-block-sections and -fsplit-machine-functions",
        target.name(), printable(whole->linkage_name));
  }
}

Outline outline_by_probes(const Target& target, uint64_t start, std::span<const ProbeTree> trees,
                          bool lists_calls) {
  const auto found = std::ranges::find_if(trees, &ProbeTree::is_of_symbol);
  const ProbeTree& own = found != trees.end() ? *found : trees[0];
  OutlineBuilder builder(own.copies[0].name, own.copies[0].checksum);
  for (const ProbeTree& tree : trees) {
    // The linker may have folded functions whose code is the same.
    if (tree.symbol == own.symbol || ProbeTree::is_part_of(tree.symbol, builder.name()))
      add_probes(target, tree, builder);
  }
  if (!lists_calls) add_calls_by_lines(target, start, builder);
  return builder.finish();
}

Outlines outlines_by_probes(const Target& target, std::span<const uint64_t> starts) {
  TreesByFunction functions;
  bool lists_calls = false;
  for_each_probe_tree(target, [&](const ProbeTree& tree) {
    lists_calls =
        lists_calls || std::ranges::any_of(tree.probes, [](const ProbeTree::Probe& probe) {
          return probe.kind != ProbeTree::Probe::Kind::kBlock;
        });
    const auto* function = target.functions().at(tree.probes[0].position).function;
    if (function == nullptr || tree.copies[0].name.empty()) return;
    if (std::ranges::binary_search(starts, function->start))
      functions[function->start].push_back(tree);
  });
  if (!lists_calls && !target.has_lines())
    throw Error("the pseudo-probes of {} tell nothing of its calls; build it with -g",
                target.name());
  refuse_split_functions(target, functions);

  Outlines outlines;
  for (const auto& [start, trees] : functions)
    outlines.emplace(start, outline_by_probes(target, start, trees, lists_calls));
  return outlines;
}

class LineOutliner {
 public:
  LineOutliner(const Target& target, uint64_t start, const symbols::SourceFrame& own,
               std::string_view name)
      : target_(target),
        start_(start),
        producer_(Compiler::named(target.source_lines().unit_at(start).producer)),
        builder_(name, 0),
        copies_{{own.copy, 0}} {}

  Outline outline() {
    for (const symbols::LineRow& row : target_.source_lines().rows_of_function(start_)) {
      // Code that was merged from several lines has line 0.
      if (row.source.line != 0) add_row(row);
    }
    return builder_.finish();
  }

 private:
  Discriminator unpack(const symbols::SourceLine& source) const {
    return producer_.family != Compiler::Family::kGcc ? producer_.unpack(source.discriminator)
                                                      : Discriminator();
  }

  Samples::Line line_in(const symbols::SourceFrame& frame,
                        const symbols::SourceLine& source) const {
    return {(source.line - frame.declared_line) & 0xffff, unpack(source).base};
  }

  // Innermost first.
  std::optional<uint32_t> copy_of(std::span<const symbols::SourceFrame> frames) {
    if (frames.empty() || frames.size() > kMostInlined) return std::nullopt;
    if (const auto known = copies_.find(frames[0].copy); known != copies_.end())
      return known->second;
    const std::optional<uint32_t> parent = copy_of(frames.subspan(1));
    if (!parent || frames[0].name.empty()) return std::nullopt;
    const std::string_view symbol = symbol_of_inlined(target_, start_, frames[0]);
    return copies_[frames[0].copy] =
               builder_.copy({symbol.empty() ? frames[0].name : symbol, 0, *parent,
                              line_in(frames[1], frames[1].at), frames[1].at.line == 0});
  }

  void add_row(const symbols::LineRow& row) {
    const uint32_t factor = unpack(row.source).factor;
    std::optional<uint32_t> slot;
    for (uint64_t at = row.start; at - row.start < row.size;) {
      const auto instruction = target_.instruction_at(at);
      if (!instruction) return;
      const bool has_moved = at - frames_start_ >= frames_reach_;
      if (has_moved) {
        frames_start_ = at;
        frames_reach_ = UINT64_MAX - at;
        frames_ = target_.source_lines().frames_at(at, &frames_reach_);
        copy_ = copy_of(frames_);
      }
      if (has_moved || at == row.start) {
        slot.reset();
        if (copy_) slot = builder_.slot(*copy_, line_in(frames_[0], row.source));
      }
      const isa::Exit exit = instruction->exit;
      if (slot) {
        builder_.add({at, *slot, factor,
                      static_cast<uint8_t>(exit != isa::Exit::kRunOn ? instruction->length : 0),
                      exit == isa::Exit::kIndirectCall || exit == isa::Exit::kIndirectJump});
      }
      at += instruction->length;
    }
  }

  const Target& target_;
  uint64_t start_;
  Compiler producer_;
  OutlineBuilder builder_;
  std::unordered_map<uint64_t, uint32_t> copies_;  // by SourceFrame::copy
  std::vector<symbols::SourceFrame> frames_;
  std::optional<uint32_t> copy_;  // of those
  uint64_t frames_start_ = 0;
  uint64_t frames_reach_ = 0;
};

}  // namespace

const Outline::Point* Outline::call_at(uint64_t position) const {
  constexpr uint64_t kLongestInstruction = 15;
  auto point = std::ranges::upper_bound(points, position, {}, &Point::position);
  while (point != points.begin() && position - point[-1].position < kLongestInstruction) {
    --point;
    if (position - point->position < point->length) return &*point;
  }
  return nullptr;
}

Outlines outlines_of(const Target& target, std::span<const uint64_t> starts, bool by_probes,
                     Warnings& warnings) {
  if (by_probes) return outlines_by_probes(target, starts);
  Outlines outlines;
  Namesakes namesakes;
  for (const uint64_t start : starts) {
    const std::vector<symbols::SourceFrame> frames = target.source_lines().frames_at(start);
    // Lines count from the function's own, which -gline-tables-only does not give.
    if (has_bare_lines(frames)) continue;
    const std::string_view name = name_of_function(target, start, frames.back());
    if (name.empty()) continue;
    outlines.emplace(start, LineOutliner(target, start, frames.back(), name).outline());
    namesakes.add(name, frames.back().declared_file);
  }
  namesakes.warn({Compiler::Family::kLlvm}, warnings);
  return outlines;
}

}  // namespace branchline::output::profile
