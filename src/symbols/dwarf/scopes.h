#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "symbols/dwarf/range_map.h"
#include "symbols/dwarf/unit.h"
#include "symbols/source_line.h"

namespace branchline::symbols::dwarf {

// The functions of a unit that have code, and the calls that were inlined into them. Places are
// addresses here.
class Scopes {
 public:
  // Copies are numbered from `first_copy` on.
  Scopes(Unit& unit, uint64_t first_copy);

  // Innermost first. Lowers `reach` to a number of bytes that have the same calls.
  std::vector<SourceFrame> frames_at(uint64_t address, uint64_t& reach);
  // The code of the function at an address, by address.
  std::vector<Range> function_at(uint64_t address) const;
  // Takes a SourceFrame::function.
  std::optional<uint64_t> body_of(uint64_t function);

  size_t size() const { return scopes_.size(); }
  // It and the frames that it was inlined into. The first has no `at`.
  std::vector<SourceFrame> frames_of(size_t scope);
  bool is_inlined(size_t scope) const { return scopes_[scope].outer != scope; }
  // The code of the function that it is, or was inlined into.
  const std::vector<Range>& code_of(size_t scope) const {
    return scopes_[scopes_[scope].function].code;
  }
  // The parts of a range that no function has.
  std::vector<Range> gaps_in(Range range) const;

 private:
  struct Scope {
    Cursor entry;
    size_t outer;     // a function's is its own index
    size_t function;  // the outermost
    std::optional<uint64_t> start;
    std::vector<Range> code;
    std::optional<SourceFrame> frame;  // once it was asked for; `at` is its call
  };

  std::optional<size_t> add(Cursor at, const Entry& entry, std::optional<size_t> outer,
                            std::vector<Range>& ranges);
  const SourceFrame& describe(size_t index);

  Unit& unit_;
  uint64_t first_copy_;
  std::vector<Scope> scopes_;
  RangeMap innermost_;
  std::optional<std::unordered_map<uint64_t, std::optional<uint64_t>>> bodies_;  // by function
};

}  // namespace branchline::symbols::dwarf
