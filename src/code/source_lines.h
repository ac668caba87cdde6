#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "code/symbol.h"

namespace branchline::code {

class Binary;

// Text is as the binary has it, so it needs printable(). It lasts as long as the image.
struct SourceLine {
  std::string_view file;  // with the folder of compilation; empty if unknown
  uint32_t line = 0;
  uint32_t column = 0;
  uint32_t discriminator = 0;
};

struct SourceFrame {
  std::string_view name;  // mangled if DWARF has it so
  uint32_t declared_line = 0;
  SourceLine at;  // the position itself, or the call of the frame that is inlined here
};

struct LineRow {
  uint64_t start;  // a position
  uint64_t size;   // 0 if the next row has the same start
  SourceLine source;
  bool starts_statement;
};

// The DWARF of one image, read a compilation unit at a time. Positions are those of
// Location::relative_address. Safe to use from any thread, under one lock: cache what is hot.
class SourceLines {
 public:
  // `dwarf` may be null, as may `shared`, which has what dwz moved out of it. `layout` is that of
  // the file that ran. A kernel's positions are addresses, `relocation` above those at which it was
  // linked.
  SourceLines(std::unique_ptr<Binary> dwarf, std::unique_ptr<Binary> shared,
              std::span<const Segment> layout, std::optional<uint64_t> relocation);
  // For code without DWARF. The rows are sorted by start.
  explicit SourceLines(std::vector<LineRow> rows);
  ~SourceLines();

  bool empty() const;
  SourceLine line_at(uint64_t position) const;
  // Innermost first; the last is the function that the others were inlined into.
  std::vector<SourceFrame> frames_at(uint64_t position) const;
  // The rows for code that is in the file, unit by unit. `visit` may call the other methods.
  void for_each_row(const std::function<void(const LineRow&)>& visit) const;

 private:
  class Reader;

  std::optional<uint64_t> address_of(uint64_t position) const;
  std::optional<uint64_t> position_of(uint64_t address) const;

  std::vector<LineRow> rows_;
  std::vector<Segment> code_;
  std::optional<uint64_t> relocation_;
  std::unique_ptr<Reader> reader_;
};

}  // namespace branchline::code
