#include "symbols/dwarf/line_table.h"

#include <dwarf.h>

#include <utility>

#include "symbols/dwarf/unit.h"

namespace branchline::symbols::dwarf {

LineTable::LineTable(const Unit& unit)
    : unit_folder_(unit.text(unit.root().find(Field::kCompDir))), program_({}, 0, {}) {
  const Value* offset = unit.root().find(Field::kStmtList);
  if (offset == nullptr) return;
  Cursor table = Cursor(unit.sections().line, offset->number, unit.encoding()).part();
  const uint16_t version = table.encoding.version = table.number(2);
  if (version < 2 || version > 5) return;
  if (version >= 5) table.take(2);  // the sizes of addresses and segments
  Cursor header(table.take(table.offset()), 0, table.encoding);
  instruction_size_ = header.byte();
  if (version >= 4) header.take(1);  // for VLIW
  starts_statements_ = header.byte() != 0;
  line_base_ = static_cast<int8_t>(header.byte());
  line_range_ = header.byte();
  operand_counts_ = header.take(static_cast<uint8_t>(header.byte() - 1));
  if (version >= 5) {
    folders_ = read_names(header, unit);
    files_ = read_names(header, unit);
  } else {
    read_old_names(header);
  }
  if (line_range_ != 0) program_ = table;
}

std::vector<LineTable::Name> LineTable::read_names(Cursor& header, const Unit& unit) {
  std::vector<std::pair<uint64_t, uint64_t>> layout(header.byte());
  for (auto& [content, form] : layout) {
    content = header.uleb();
    form = header.uleb();
  }
  const uint64_t count = header.uleb();
  std::vector<Name> names(std::min<uint64_t>(count, header.rest().size()));
  for (Name& name : names) {
    for (const auto& [content, form] : layout) {
      const Value value = read_value(header, form);
      if (content == DW_LNCT_path) name.name = unit.text(&value);
      if (content == DW_LNCT_directory_index) name.folder = value.number;
    }
  }
  return names;
}

// Before DWARF 5, both lists count from 1.
void LineTable::read_old_names(Cursor& header) {
  folders_.push_back({unit_folder_});
  for (auto name = header.string(); !name.empty(); name = header.string()) {
    folders_.push_back({name});
  }
  files_.emplace_back();
  for (auto name = header.string(); !name.empty(); name = header.string()) {
    files_.push_back({name, header.uleb()});
    header.uleb();  // its time
    header.uleb();  // its size
  }
}

std::string_view LineTable::path(uint64_t file) {
  if (file >= files_.size() || files_[file].name.empty()) return {};
  Name& entry = files_[file];
  if (!entry.path.empty()) return entry.path;
  const auto put_in = [&](std::string_view folder) {
    if (entry.path.starts_with('/') || folder.empty()) return;
    entry.path.insert(0, std::string(folder) + (folder.ends_with('/') ? "" : "/"));
  };
  entry.path = entry.name;
  const std::string_view folder = entry.folder < folders_.size() ? folders_[entry.folder].name : "";
  put_in(folder);
  if (entry.folder != 0 || folder != unit_folder_) put_in(unit_folder_);
  return entry.path;
}

// Returns whether it makes a row.
bool LineTable::run_standard(uint8_t opcode, Row& row) {
  const uint64_t first_special = operand_counts_.size() + 1;
  const auto advance = [&](uint64_t instructions) {
    row.address += instructions * instruction_size_;
  };
  if (opcode >= first_special) {
    advance((opcode - first_special) / line_range_);
    row.line += line_base_ + (opcode - first_special) % line_range_;
    return true;
  }
  switch (opcode) {
    case DW_LNS_copy: return true;
    case DW_LNS_advance_pc: advance(program_.uleb()); break;
    case DW_LNS_advance_line: row.line += program_.sleb(); break;
    case DW_LNS_set_file: row.file = program_.uleb(); break;
    case DW_LNS_set_column: row.column = program_.uleb(); break;
    case DW_LNS_negate_stmt: row.starts_statement = !row.starts_statement; break;
    case DW_LNS_const_add_pc: advance((UINT8_MAX - first_special) / line_range_); break;
    case DW_LNS_fixed_advance_pc: row.address += program_.number(2); break;
    default:
      for (uint8_t count = operand_counts_[opcode - 1]; count != 0; --count) program_.uleb();
  }
  return false;
}

const RangeMap& LineTable::sequences() {
  if (sequences_) return *sequences_;
  std::vector<Range> ranges;
  std::vector<Row> rows;
  const Row first{.starts_statement = starts_statements_};
  // Rows count on from the address that a discarded sequence was given, into code that is there.
  bool is_discarded = false;
  for (Row row = first; !program_.at_end();) {
    if (const uint8_t opcode = program_.byte(); opcode != 0) {
      if (!run_standard(opcode, row)) continue;
      if (!is_discarded) rows.push_back(row);
      row.discriminator = 0;
      continue;
    }
    Cursor extended(program_.take(program_.uleb()), 0, program_.encoding);
    const uint8_t opcode = extended.byte();
    if (opcode == DW_LNE_set_discriminator) row.discriminator = extended.uleb();
    if (opcode == DW_LNE_set_address) {
      row.address = extended.address();
      is_discarded = is_discarded || (rows.empty() && extended.encoding.is_discarded(row.address));
    }
    if (opcode != DW_LNE_end_sequence) continue;
    if (!rows.empty()) {
      rows.push_back(row);
      if (!std::ranges::is_sorted(rows, {}, &Row::address)) {
        std::ranges::stable_sort(rows, {}, &Row::address);
      }
      ranges.push_back({rows.front().address, rows.back().address, rows_.size()});
      rows_.push_back(rows);
    }
    rows.clear();
    row = first;
    is_discarded = false;
  }
  return sequences_.emplace(ranges);
}

SourceLine LineTable::source_of(const Row& row) {
  return {path(row.file), row.line, row.column, row.discriminator};
}

SourceLine LineTable::line_at(uint64_t address) {
  const Range* sequence = sequences().find(address);
  if (sequence == nullptr) return {};
  return source_of(
      std::ranges::upper_bound(rows_[sequence->owner], address, {}, &Row::address)[-1]);
}

void LineTable::add_rows(const Range& range, std::vector<LineRow>& rows) {
  for (const Range& sequence : sequences().from(range.start)) {
    const uint64_t start = std::max(range.start, sequence.start);
    const uint64_t end = std::min(range.end, sequence.end);
    if (start >= end) return;
    auto row = std::ranges::lower_bound(rows_[sequence.owner], start, {}, &Row::address);
    if (row->address > start) --row;
    for (; row->address < end; ++row) {
      const uint64_t from = std::max(row->address, start);
      rows.push_back({from, std::min(row[1].address, end) - from, source_of(*row),
                      row->starts_statement && from == row->address});
    }
  }
}

}  // namespace branchline::symbols::dwarf
