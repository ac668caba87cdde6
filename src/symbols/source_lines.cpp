#include "symbols/source_lines.h"

#include <algorithm>
#include <string>

#include "symbols/dwarf/line_table.h"
#include "symbols/dwarf/scopes.h"
#include "symbols/dwarf/split_units.h"

namespace branchline::symbols {

using dwarf::Field;
using dwarf::Range;

// Clang leaves .debug_aranges out, so the units are indexed by their own ranges.
class SourceLines::Reader {
 public:
  struct Compilation {
    dwarf::Unit* linked;
    dwarf::Unit* whole = nullptr;  // once it was asked for: its split unit, or else the same
    std::unique_ptr<dwarf::Scopes> scopes;
    std::vector<Range> code;

    std::vector<LineRow> rows_in(const std::vector<Range>& ranges) const {
      std::vector<LineRow> rows;
      for (const Range& range : ranges) linked->lines().add_rows(range, rows);
      return rows;
    }
  };

  Reader(std::unique_ptr<files::Binary> own, std::unique_ptr<files::Binary> shared,
         std::vector<files::SplitFinder> finders)
      : split_(std::move(finders), own && own->file() ? own->file()->path() : ""),
        shared_file_(std::move(shared), dwarf::File::Kind::kLinked),
        file_(std::move(own), dwarf::File::Kind::kLinked),
        shared_units_(shared_file_.parts()[0]),
        units_(file_.parts()[0], &shared_units_) {
    std::vector<Range> ranges;
    for (dwarf::Unit& unit : units_) {
      const size_t before = ranges.size();
      for (const Range& range : unit.ranges(unit.root())) {
        if (range.start < range.end) ranges.push_back({range.start, range.end, all.size()});
      }
      if (ranges.size() > before) all.push_back({&unit});
    }
    // Each unit that had a copy of an inline function may claim the one that was kept.
    owners_ = dwarf::RangeMap(ranges);
    for (const Range& range : owners_.from(0)) all[range.owner].code.push_back(range);
  }

  Compilation* at(std::optional<uint64_t> address) {
    const Range* range = address ? owners_.find(*address) : nullptr;
    return range != nullptr ? &all[range->owner] : nullptr;
  }

  dwarf::Unit& whole(Compilation& one) {
    if (one.whole == nullptr && one.linked->split_id() != 0) one.whole = split_.find(*one.linked);
    if (one.whole == nullptr) one.whole = one.linked;
    return *one.whole;
  }

  dwarf::Scopes& scopes(Compilation& one) {
    if (one.scopes == nullptr) {
      const uint64_t number = &one - all.data() + 1;
      one.scopes = std::make_unique<dwarf::Scopes>(whole(one), number << 32);
    }
    return *one.scopes;
  }

  std::vector<Compilation> all;

 private:
  dwarf::SplitUnits split_;
  dwarf::File shared_file_;
  dwarf::File file_;
  dwarf::Units shared_units_;
  dwarf::Units units_;
  dwarf::RangeMap owners_;
};

SourceLines::SourceLines(std::unique_ptr<files::Binary> dwarf,
                         std::unique_ptr<files::Binary> shared,
                         std::span<const files::Segment> layout, std::optional<uint64_t> relocation,
                         std::vector<files::SplitFinder> split_finders)
    : relocation_(relocation),
      may_be_split_(dwarf != nullptr && (dwarf->section(".debug_addr") != nullptr ||
                                         dwarf->section(".zdebug_addr") != nullptr)),
      dwarf_(std::move(dwarf)),
      shared_(std::move(shared)),
      split_finders_(std::move(split_finders)) {
  std::copy_if(layout.begin(), layout.end(), std::back_inserter(code_),
               [](const files::Segment& segment) { return segment.executable; });
}

SourceLines::SourceLines(std::vector<LineRow> rows) : SourceLines(nullptr, nullptr, {}, {}) {
  rows_ = std::move(rows);
}

SourceLines::~SourceLines() = default;

// The caller has the lock.
SourceLines::Reader& SourceLines::reader() const {
  if (reader_ == nullptr) {
    reader_ =
        std::make_unique<Reader>(std::move(dwarf_), std::move(shared_), std::move(split_finders_));
  }
  return *reader_;
}

bool SourceLines::empty() const {
  const std::lock_guard lock(mutex_);
  return rows_.empty() && reader().all.empty();
}

std::optional<uint64_t> SourceLines::address_of(uint64_t position) const {
  if (relocation_) return position - *relocation_;
  for (const files::Segment& segment : code_) {
    const uint64_t offset = position - segment.file_offset;
    if (offset < segment.file_size) return segment.address + offset;
  }
  return std::nullopt;
}

std::optional<uint64_t> SourceLines::position_of(uint64_t address) const {
  if (relocation_) return address + *relocation_;
  for (const files::Segment& segment : code_) {
    const uint64_t offset = address - segment.address;
    if (offset < segment.file_size) return segment.file_offset + offset;
  }
  return std::nullopt;
}

std::vector<LineRow> SourceLines::positioned(std::vector<LineRow> rows) const {
  std::erase_if(rows, [&](const LineRow& row) { return !position_of(row.start); });
  for (LineRow& row : rows) row.start = position_of(row.start).value_or(0);
  return rows;
}

std::vector<SourceFrame> SourceLines::positioned(std::vector<SourceFrame> frames) const {
  for (SourceFrame& frame : frames) {
    if (frame.entry) frame.entry = position_of(*frame.entry);
  }
  return frames;
}

SourceLine SourceLines::line_at(uint64_t position) const {
  const auto after = std::ranges::upper_bound(rows_, position, {}, &LineRow::start);
  if (after != rows_.begin() && position - after[-1].start < after[-1].size)
    return after[-1].source;
  const std::optional<uint64_t> address = address_of(position);
  const std::lock_guard lock(mutex_);
  Reader::Compilation* unit = reader().at(address);
  return address && unit != nullptr ? unit->linked->lines().line_at(*address) : SourceLine();
}

std::vector<SourceFrame> SourceLines::frames_at(uint64_t position, uint64_t* reach) const {
  uint64_t ignored = 0;
  uint64_t& same = reach != nullptr ? *reach : ignored;
  const std::optional<uint64_t> address = address_of(position);
  const std::lock_guard lock(mutex_);
  Reader::Compilation* unit = reader().at(address);
  if (!address || unit == nullptr) {
    same = std::min<uint64_t>(same, 1);
    return {};
  }
  same = std::min(same,
                  std::ranges::upper_bound(unit->code, *address, {}, &Range::end)->end - *address);
  return positioned(reader().scopes(*unit).frames_at(*address, same));
}

SourceUnit SourceLines::unit_at(uint64_t position) const {
  const std::lock_guard lock(mutex_);
  Reader::Compilation* unit = reader().at(address_of(position));
  if (unit == nullptr) return {};
  const dwarf::Unit& whole = reader().whole(*unit);
  return {whole.text(whole.root().find(Field::kProducer)),
          &whole == unit->linked ? whole.text(whole.root().find(Field::kDwoName)) : "",
          whole.text(whole.root().find(Field::kName))};
}

std::optional<uint64_t> SourceLines::body_of(const SourceFrame& inlined, uint64_t position) const {
  const std::lock_guard lock(mutex_);
  Reader::Compilation* unit = reader().at(address_of(position));
  const auto address =
      unit != nullptr ? reader().scopes(*unit).body_of(inlined.function) : std::nullopt;
  return address ? position_of(*address) : std::nullopt;
}

std::vector<LineRow> SourceLines::rows_of_function(uint64_t position) const {
  const std::optional<uint64_t> address = address_of(position);
  const std::lock_guard lock(mutex_);
  Reader::Compilation* unit = reader().at(address);
  if (!address || unit == nullptr) return {};
  return positioned(unit->rows_in(reader().scopes(*unit).function_at(*address)));
}

void SourceLines::for_each_function(
    const std::function<void(std::span<const LineRow>)>& visit) const {
  std::unique_lock lock(mutex_);
  for (Reader::Compilation& unit : reader().all) {
    const auto visit_code = [&](const std::vector<Range>& code) {
      if (code.empty() || reader().at(code[0].start) != &unit) return;
      const std::vector<LineRow> rows = positioned(unit.rows_in(code));
      lock.unlock();
      if (!rows.empty()) visit(rows);
      lock.lock();
    };
    const dwarf::Scopes& scopes = reader().scopes(unit);
    for (size_t i = 0; i < scopes.size(); ++i) {
      if (!scopes.is_inlined(i)) visit_code(scopes.code_of(i));
    }
    for (const Range& range : unit.code) {
      for (const Range& gap : scopes.gaps_in(range)) visit_code({gap});
    }
  }
}

std::vector<LineRow> SourceLines::rows_where(
    const std::function<bool(const LineRow&)>& is_wanted) const {
  std::vector<LineRow> rows;
  const std::lock_guard lock(mutex_);
  for (const Reader::Compilation& unit : reader().all) {
    for (const LineRow& row : unit.rows_in(unit.code)) {
      if (is_wanted(row)) rows.push_back(row);
    }
  }
  return positioned(std::move(rows));
}

void SourceLines::for_each_copy(
    const std::function<void(std::span<const SourceFrame>)>& visit) const {
  std::unique_lock lock(mutex_);
  for (Reader::Compilation& unit : reader().all) {
    dwarf::Scopes& scopes = reader().scopes(unit);
    for (size_t i = 0; i < scopes.size(); ++i) {
      const std::vector<Range>& code = scopes.code_of(i);
      if (code.empty() || reader().at(code[0].start) != &unit) continue;
      const std::vector<SourceFrame> frames = positioned(scopes.frames_of(i));
      lock.unlock();
      visit(frames);
      lock.lock();
    }
  }
}

void SourceLines::fetch_split_units() const {
  if (!may_be_split_) return;
  const std::lock_guard lock(mutex_);
  for (Reader::Compilation& unit : reader().all) reader().whole(unit);
}

}  // namespace branchline::symbols
