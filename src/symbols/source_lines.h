#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "files/segment.h"
#include "files/split_finder.h"
#include "symbols/source_line.h"
#include "symbols/symbol.h"

namespace branchline::symbols {

struct SourceUnit {
  std::string_view producer;      // the compiler, with its version
  std::string_view missing_file;  // the .dwo file with its functions, if that was not found
  std::string_view name;          // of its source file, as the compiler was given it
};

// The DWARF of one image, read a compilation unit at a time. Positions are those of
// Location::relative_address. Safe to use from any thread, under one lock: cache what is hot.
class SourceLines {
 public:
  // `dwarf` may be null, as may `shared`, which has what dwz moved out of it. `layout` is that of
  // the file that ran. A kernel's positions are addresses, `relocation` above those at which it was
  // linked.
  SourceLines(std::unique_ptr<files::Binary> dwarf, std::unique_ptr<files::Binary> shared,
              std::span<const files::Segment> layout, std::optional<uint64_t> relocation,
              std::vector<files::SplitFinder> split_finders = {});
  // For code without DWARF. The rows are sorted by start.
  explicit SourceLines(std::vector<LineRow> rows);
  ~SourceLines();

  bool empty() const;
  SourceLine line_at(uint64_t position) const;
  // Innermost first; the last is the function that the others were inlined into. Lowers `reach`, if
  // given, to a number of positions from this one on that are in the same copies.
  std::vector<SourceFrame> frames_at(uint64_t position, uint64_t* reach = nullptr) const;
  SourceUnit unit_at(uint64_t position) const;
  // Where the function that was inlined at a position has a body of its own, if its unit has one.
  std::optional<uint64_t> body_of(const SourceFrame& inlined, uint64_t position) const;
  // The rows of the function at a position, with those of its cold part, by position.
  std::vector<LineRow> rows_of_function(uint64_t position) const;

  // These go through all the code that is in the file. `visit` may call the other methods.
  // The rows of each function, and of each stretch of code that DWARF gives to no function.
  void for_each_function(const std::function<void(std::span<const LineRow>)>& visit) const;
  // This one reads only the line tables, and `is_wanted` may call nothing.
  std::vector<LineRow> rows_where(const std::function<bool(const LineRow&)>& is_wanted) const;
  // Each function and each inlined copy, with the frames that it was inlined into.
  void for_each_copy(const std::function<void(std::span<const SourceFrame>)>& visit) const;

  // Has the provider deliver every .dwo and .dwp file.
  void fetch_split_units() const;

 private:
  class Reader;

  Reader& reader() const;
  std::optional<uint64_t> address_of(uint64_t position) const;
  std::optional<uint64_t> position_of(uint64_t address) const;
  std::vector<LineRow> positioned(std::vector<LineRow> rows) const;
  std::vector<SourceFrame> positioned(std::vector<SourceFrame> frames) const;

  std::vector<LineRow> rows_;
  std::vector<files::Segment> code_;
  std::optional<uint64_t> relocation_;
  bool may_be_split_;
  mutable std::mutex mutex_;
  // These three go to the reader, once something is asked.
  mutable std::unique_ptr<files::Binary> dwarf_;
  mutable std::unique_ptr<files::Binary> shared_;
  mutable std::vector<files::SplitFinder> split_finders_;
  mutable std::unique_ptr<Reader> reader_;
};

}  // namespace branchline::symbols
