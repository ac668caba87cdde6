#include "symbols/dwarf/unit.h"

#include <dwarf.h>

#include "base/error.h"
#include "symbols/dwarf/line_table.h"

namespace branchline::symbols::dwarf {

Units::Units(const Sections& sections, Units* shared) : sections_(sections), shared_(shared) {
  constexpr size_t kShortestHeader = 7;
  for (Cursor cursor(sections.info, 0, sections.encoding); !cursor.at_end();) {
    const uint64_t offset = sections.info.size() - cursor.rest().size();
    const Cursor header = cursor.part();
    const uint64_t version = Cursor(header).number(2);
    if (header.rest().size() > kShortestHeader && version >= 2 && version <= 5) {
      units_.emplace_back(*this, offset, header);
    }
  }
}

std::optional<Unit::Reference> Units::entry_at(uint64_t offset) {
  const auto after = std::ranges::upper_bound(units_, offset, {}, &Unit::offset);
  if (after == units_.begin()) return std::nullopt;
  Unit& unit = *std::prev(after);
  const std::string_view entries = unit.children().rest();
  const uint64_t inside = offset - (entries.data() - sections_.info.data());
  if (inside >= entries.size()) return std::nullopt;
  return Unit::Reference{&unit, Cursor(entries, inside, unit.encoding())};
}

Unit::Unit(Units& all, uint64_t offset, Cursor header)
    : all_(all), offset_(offset), children_(header) {
  Encoding& encoding = children_.encoding;
  encoding.version = children_.number(2);
  const uint8_t type = encoding.version >= 5 ? children_.byte() : uint8_t{DW_UT_compile};
  if (encoding.version >= 5) encoding.address_size = children_.byte();
  const uint64_t table = children_.offset();
  if (encoding.version < 5) encoding.address_size = children_.byte();
  if (type == DW_UT_skeleton || type == DW_UT_split_compile) split_id_ = children_.number(8);
  if (type == DW_UT_type || type == DW_UT_split_type) children_.take(8 + encoding.offset_size);

  abbreviations_ =
      &all.abbreviations_.try_emplace(table, Cursor(sections().abbrev, table, encoding))
           .first->second;
  read_entry(children_, root_);
  if (split_id_ == 0) split_id_ = root_.number(Field::kDwoId);
  // A split unit's tables start right after their headers.
  const bool is_split = type == DW_UT_split_compile;
  const uint64_t length_size = encoding.offset_size == 8 ? 12 : 4;
  str_offsets_base_ = is_split ? length_size + 4 : root_.number(Field::kStrOffsetsBase);
  rnglists_base_ = is_split ? length_size + 8 : root_.number(Field::kRnglistsBase);
}

Unit::~Unit() = default;

const Sections& Unit::sections() const { return all_.sections_; }

void Unit::join(Unit& skeleton) { linked_ = &skeleton; }

LineTable& Unit::lines() {
  if (linked_->lines_ == nullptr) linked_->lines_ = std::make_unique<LineTable>(*linked_);
  return *linked_->lines_;
}

std::optional<Unit::Reference> Unit::follow(const Value* value) {
  switch (value != nullptr ? value->form : 0) {
    case DW_FORM_ref1:
    case DW_FORM_ref2:
    case DW_FORM_ref4:
    case DW_FORM_ref8:
    case DW_FORM_ref_udata: return all_.entry_at(offset_ + value->number);
    case DW_FORM_ref_addr: return all_.entry_at(value->number);
    case DW_FORM_ref_sup4:
    case DW_FORM_ref_sup8:
    case DW_FORM_GNU_ref_alt:
      return all_.shared_ != nullptr ? all_.shared_->entry_at(value->number) : std::nullopt;
    default: return std::nullopt;
  }
}

std::optional<Cursor> Unit::class_of(const Cursor& member) {
  if (!classes_) {
    classes_.emplace();
    std::vector<std::optional<Cursor>> open(1);
    Entry entry;
    for (Cursor cursor = children_; !open.empty() && !cursor.at_end();) {
      const Cursor at = cursor;
      read_entry(cursor, entry);
      const std::optional<Cursor> parent = open.back();
      if (entry.tag == DW_TAG_subprogram && parent && entry.find(Field::kDeclLine) == nullptr) {
        classes_->emplace(at.rest().data(), *parent);
      }
      const bool is_class = entry.tag == DW_TAG_structure_type || entry.tag == DW_TAG_class_type;
      if (entry.has_children) open.push_back(is_class ? std::optional(at) : std::nullopt);
      if (entry.tag == 0) open.pop_back();
    }
  }
  const auto found = classes_->find(member.rest().data());
  return found != classes_->end() ? std::optional(found->second) : std::nullopt;
}

std::string_view Unit::text(const Value* value) const {
  const auto string_at = [&](std::string_view section, uint64_t offset) {
    return Cursor(section, offset, encoding()).string();
  };
  switch (value != nullptr ? value->form : 0) {
    case DW_FORM_string: return value->text;
    case DW_FORM_strp: return string_at(sections().str, value->number);
    case DW_FORM_line_strp: return string_at(sections().line_str, value->number);
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
      return all_.shared_ != nullptr ? string_at(all_.shared_->sections_.str, value->number) : "";
    case DW_FORM_strx:
    case DW_FORM_strx1:
    case DW_FORM_strx2:
    case DW_FORM_strx3:
    case DW_FORM_strx4:
    case DW_FORM_GNU_str_index: {
      Cursor slot(sections().str_offsets,
                  str_offsets_base_ + value->number * encoding().offset_size, encoding());
      return slot.at_end() ? "" : string_at(sections().str, slot.offset());
    }
    default: return {};
  }
}

uint64_t Unit::indexed_address(uint64_t index) const {
  const uint64_t base = linked_->root_.number(Field::kAddrBase);
  return Cursor(linked_->sections().addr, base + index * encoding().address_size, encoding())
      .address();
}

std::optional<uint64_t> Unit::address(const Value* value) const {
  switch (value != nullptr ? value->form : 0) {
    case DW_FORM_addr: return value->number;
    case DW_FORM_addrx:
    case DW_FORM_addrx1:
    case DW_FORM_addrx2:
    case DW_FORM_addrx3:
    case DW_FORM_addrx4:
    case DW_FORM_GNU_addr_index: return indexed_address(value->number);
    default: return std::nullopt;
  }
}

void Unit::add_range(uint64_t start, uint64_t end, std::vector<Range>& ranges) const {
  if (!encoding().is_discarded(start) && start <= end) ranges.push_back({start, end});
}

std::vector<Range> Unit::ranges(const Entry& entry) const {
  std::vector<Range> ranges;
  if (const Value* list = entry.find(Field::kRanges)) {
    if (encoding().version >= 5) {
      add_listed_ranges(*list, ranges);
    } else {
      add_old_ranges(list->number, ranges);
    }
  } else if (const auto start = address(entry.find(Field::kLowPc))) {
    const auto end = address(entry.find(Field::kHighPc));
    add_range(*start, end.value_or(*start + entry.number(Field::kHighPc)), ranges);
  }
  return ranges;
}

// Any number of entries may name one list, so the ranges can be far more than the file's bytes.
void Units::count_range() {
  const uint64_t bytes =
      sections_.info.size() + sections_.ranges.size() + sections_.rnglists.size();
  if (++ranges_read_ > (1 << 20) + 4 * bytes) {
    throw Error("a binary's DWARF passes the limit of four address ranges for each of its bytes");
  }
}

void Unit::add_old_ranges(uint64_t offset, std::vector<Range>& ranges) const {
  if (linked_ != this) offset += linked_->root_.number(Field::kRangesBase);
  uint64_t base = linked_->address(linked_->root_.find(Field::kLowPc)).value_or(0);
  for (Cursor list(linked_->sections().ranges, offset, encoding());;) {
    all_.count_range();
    const uint64_t start = list.address();
    const uint64_t end = list.address();
    if (start == 0 && end == 0) return;
    if (start == encoding().largest_address()) {
      base = end;
    } else if (base == 0 || !encoding().is_discarded(base)) {
      add_range(base + start, base + end, ranges);
    }
  }
}

void Unit::add_listed_ranges(const Value& list, std::vector<Range>& ranges) const {
  uint64_t offset = list.number;
  if (list.form == DW_FORM_rnglistx) {
    const uint64_t slot = rnglists_base_ + list.number * encoding().offset_size;
    offset = rnglists_base_ + Cursor(sections().rnglists, slot, encoding()).offset();
  }
  uint64_t base = linked_->address(linked_->root_.find(Field::kLowPc)).value_or(0);
  bool is_discarded = false;
  for (Cursor cursor(sections().rnglists, offset, encoding());;) {
    all_.count_range();
    const uint8_t kind = cursor.byte();
    const auto next_address = [&] {
      const bool is_indexed = kind == DW_RLE_base_addressx || kind == DW_RLE_startx_endx ||
                              kind == DW_RLE_startx_length;
      return is_indexed ? indexed_address(cursor.uleb()) : cursor.address();
    };
    const uint64_t start = kind == DW_RLE_offset_pair ? base + cursor.uleb() : next_address();
    switch (kind) {
      case DW_RLE_base_address:
      case DW_RLE_base_addressx:
        base = start;
        is_discarded = encoding().is_discarded(base);
        break;
      case DW_RLE_offset_pair:
        if (const uint64_t end = base + cursor.uleb(); !is_discarded) add_range(start, end, ranges);
        break;
      case DW_RLE_start_end:
      case DW_RLE_startx_endx: add_range(start, next_address(), ranges); break;
      case DW_RLE_start_length:
      case DW_RLE_startx_length: add_range(start, start + cursor.uleb(), ranges); break;
      default: return;
    }
  }
}

}  // namespace branchline::symbols::dwarf
