#include "symbols/dwarf/scopes.h"

#include <dwarf.h>

#include <utility>

#include "symbols/dwarf/line_table.h"

namespace branchline::symbols::dwarf {
namespace {

constexpr size_t kMaxNesting = 256;
constexpr int kMostReferences = 16;  // they may form a loop

// Both fill in what is still unknown.
void take_name(Unit& unit, const Entry& entry, SourceFrame& frame) {
  const std::string_view linkage_name = unit.text(entry.find(Field::kLinkageName));
  if (!frame.has_linkage_name && !linkage_name.empty()) {
    frame.name = linkage_name;
    frame.has_linkage_name = true;
  }
  if (frame.name.empty()) frame.name = unit.text(entry.find(Field::kName));
}

void take_place(Unit& unit, const Entry& entry, SourceFrame& frame) {
  if (frame.declared_line == 0) frame.declared_line = entry.number(Field::kDeclLine);
  if (frame.declared_column == 0) frame.declared_column = entry.number(Field::kDeclColumn);
  if (const Value* file = entry.find(Field::kDeclFile); file && frame.declared_file.empty()) {
    frame.declared_file = unit.lines().path(file->number);
  }
}

}  // namespace

Scopes::Scopes(Unit& unit, uint64_t first_copy) : unit_(unit), first_copy_(first_copy) {
  std::vector<Range> ranges;
  // For each entry whose children are being read, the scope that they are in.
  std::vector<std::optional<size_t>> open(unit.root().has_children ? 1 : 0);
  Entry entry;
  for (Cursor cursor = unit.children(); !open.empty() && !cursor.at_end();) {
    const Cursor at = cursor;
    unit.read_entry(cursor, entry);
    std::optional<size_t> scope = open.back();
    if (entry.tag == 0) {
      open.pop_back();
    } else if (entry.tag == DW_TAG_subprogram) {
      scope = add(at, entry, std::nullopt, ranges);
    } else if (entry.tag == DW_TAG_inlined_subroutine && scope && open.size() <= kMaxNesting) {
      scope = add(at, entry, scope, ranges);
    }
    if (entry.has_children) open.push_back(scope);
  }
  // Of functions that the linker folded into one, the first also has the lines. A call wins over
  // what it was inlined into, even where GCC lets it stick out of that.
  std::ranges::sort(ranges, {}, [&](const Range& range) {
    return std::pair(scopes_[range.owner].function, ~range.owner);
  });
  innermost_ = RangeMap(ranges);
  for (const Range& range : innermost_.from(0)) {
    std::vector<Range>& code = scopes_[scopes_[range.owner].function].code;
    if (code.empty() || code.back().end != range.start) code.push_back(range);
    code.back().end = range.end;
  }
}

std::optional<size_t> Scopes::add(Cursor at, const Entry& entry, std::optional<size_t> outer,
                                  std::vector<Range>& ranges) {
  const std::vector<Range> own = unit_.ranges(entry);
  if (own.empty() && !outer) return std::nullopt;
  const size_t index = scopes_.size();
  std::optional<uint64_t> start = unit_.address(entry.find(Field::kEntryPc));
  if (!start && !own.empty()) start = own[0].start + entry.number(Field::kEntryPc);
  scopes_.push_back({at, outer.value_or(index), outer ? scopes_[*outer].function : index, start});
  for (const Range& range : own) ranges.push_back({range.start, range.end, index});
  return index;
}

const SourceFrame& Scopes::describe(size_t index) {
  Scope& scope = scopes_[index];
  if (scope.frame) return *scope.frame;
  SourceFrame& frame = scope.frame.emplace();
  frame.copy = first_copy_ + index;
  frame.entry = scope.start;
  Entry entry;
  std::optional<Unit::Reference> next = Unit::Reference{&unit_, scope.entry};
  for (int hops = 0; next && hops < kMostReferences; ++hops) {
    Unit& unit = *next->unit;
    const Cursor at = next->entry;
    unit.read_entry(next->entry, entry);
    if (const Value* file = entry.find(Field::kCallFile); file && hops == 0) {
      frame.at = {unit.lines().path(file->number),
                  static_cast<uint32_t>(entry.number(Field::kCallLine)),
                  static_cast<uint32_t>(entry.number(Field::kCallColumn)),
                  static_cast<uint32_t>(entry.number(Field::kDiscriminator))};
    }
    take_name(unit, entry, frame);
    take_place(unit, entry, frame);
    const Value* origin = entry.find(Field::kAbstractOrigin);
    if (origin == nullptr && frame.function == 0)
      frame.function = reinterpret_cast<uintptr_t>(at.rest().data());
    // GCC says where a lambda is only on its closure's type.
    if (frame.declared_line == 0 && unit.text(entry.find(Field::kName)).starts_with("operator()")) {
      if (std::optional<Cursor> closure = unit.class_of(at)) {
        Entry type;
        unit.read_entry(*closure, type);
        take_place(unit, type, frame);
      }
    }
    next = unit.follow(origin != nullptr ? origin : entry.find(Field::kSpecification));
  }
  return frame;
}

std::vector<SourceFrame> Scopes::frames_of(size_t scope) {
  std::vector<SourceFrame> frames;
  SourceLine at;
  for (;; scope = scopes_[scope].outer) {
    at = std::exchange(frames.emplace_back(describe(scope)).at, at);
    if (!is_inlined(scope)) return frames;
  }
}

std::vector<SourceFrame> Scopes::frames_at(uint64_t address, uint64_t& reach) {
  const std::span<const Range> rest = innermost_.from(address);
  if (rest.empty()) return {};
  const bool is_inside = rest[0].start <= address;
  reach = std::min(reach, (is_inside ? rest[0].end : rest[0].start) - address);
  if (!is_inside) return {};
  std::vector<SourceFrame> frames = frames_of(rest[0].owner);
  frames[0].at = unit_.lines().line_at(address);
  return frames;
}

std::vector<Range> Scopes::function_at(uint64_t address) const {
  const Range* range = innermost_.find(address);
  return range != nullptr ? code_of(range->owner) : std::vector<Range>();
}

std::optional<uint64_t> Scopes::body_of(uint64_t function) {
  if (!bodies_) {
    bodies_.emplace();
    for (size_t i = 0; i < scopes_.size(); ++i) {
      if (!is_inlined(i)) bodies_->try_emplace(describe(i).function, scopes_[i].start);
    }
  }
  const auto found = bodies_->find(function);
  return found != bodies_->end() ? found->second : std::nullopt;
}

std::vector<Range> Scopes::gaps_in(Range range) const {
  std::vector<Range> gaps;
  for (const Range& taken : innermost_.from(range.start)) {
    if (taken.start >= range.end) break;
    if (range.start < taken.start) gaps.push_back({range.start, taken.start});
    range.start = taken.end;
  }
  if (range.start < range.end) gaps.push_back(range);
  return gaps;
}

}  // namespace branchline::symbols::dwarf
