#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "symbols/dwarf/cursor.h"
#include "symbols/dwarf/range_map.h"
#include "symbols/source_line.h"

namespace branchline::symbols::dwarf {

class Unit;

// A unit's files and lines, without the lines of discarded code.
class LineTable {
 public:
  explicit LineTable(const Unit& unit);

  // Empty if there is no such file.
  std::string_view path(uint64_t file);
  SourceLine line_at(uint64_t address);
  // Appends the rows of a range, cut to it. Their starts are addresses.
  void add_rows(const Range& range, std::vector<LineRow>& rows);

 private:
  struct Name {
    std::string_view name;
    uint64_t folder = 0;
    std::string path;  // once it was asked for
  };
  struct Row {
    uint64_t address = 0;
    uint32_t file = 1;
    uint32_t line = 1;
    uint32_t column = 0;
    uint32_t discriminator = 0;
    bool starts_statement = false;
  };

  static std::vector<Name> read_names(Cursor& header, const Unit& unit);
  void read_old_names(Cursor& header);
  const RangeMap& sequences();
  bool run_standard(uint8_t opcode, Row& row);
  SourceLine source_of(const Row& row);

  std::string_view unit_folder_;
  std::vector<Name> folders_;
  std::vector<Name> files_;
  uint8_t instruction_size_ = 1;
  bool starts_statements_ = true;
  int8_t line_base_ = 0;
  uint8_t line_range_ = 0;
  std::string_view operand_counts_;  // of the standard opcodes
  Cursor program_;

  std::vector<std::vector<Row>> rows_;  // of each sequence, by address, with one for its end
  std::optional<RangeMap> sequences_;
};

}  // namespace branchline::symbols::dwarf
