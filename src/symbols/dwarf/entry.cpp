#include "symbols/dwarf/entry.h"

#include <dwarf.h>

#include "base/error.h"

namespace branchline::symbols::dwarf {
namespace {

Field field_of(uint64_t attribute) {
  constexpr uint64_t kGnuDiscriminator = 0x2136;
  switch (attribute) {
    case DW_AT_name: return Field::kName;
    case DW_AT_linkage_name:
    case DW_AT_MIPS_linkage_name: return Field::kLinkageName;
    case DW_AT_abstract_origin: return Field::kAbstractOrigin;
    case DW_AT_specification: return Field::kSpecification;
    case DW_AT_decl_file: return Field::kDeclFile;
    case DW_AT_decl_line: return Field::kDeclLine;
    case DW_AT_decl_column: return Field::kDeclColumn;
    case DW_AT_call_file: return Field::kCallFile;
    case DW_AT_call_line: return Field::kCallLine;
    case DW_AT_call_column: return Field::kCallColumn;
    case kGnuDiscriminator: return Field::kDiscriminator;
    case DW_AT_low_pc: return Field::kLowPc;
    case DW_AT_high_pc: return Field::kHighPc;
    case DW_AT_entry_pc: return Field::kEntryPc;
    case DW_AT_ranges: return Field::kRanges;
    case DW_AT_producer: return Field::kProducer;
    case DW_AT_comp_dir: return Field::kCompDir;
    case DW_AT_stmt_list: return Field::kStmtList;
    case DW_AT_addr_base:
    case DW_AT_GNU_addr_base: return Field::kAddrBase;
    case DW_AT_str_offsets_base: return Field::kStrOffsetsBase;
    case DW_AT_rnglists_base: return Field::kRnglistsBase;
    case DW_AT_GNU_ranges_base: return Field::kRangesBase;
    case DW_AT_dwo_name:
    case DW_AT_GNU_dwo_name: return Field::kDwoName;
    case DW_AT_GNU_dwo_id: return Field::kDwoId;
    default: return Field::kOther;
  }
}

}  // namespace

Value read_value(Cursor& cursor, uint64_t form) {
  if (form == DW_FORM_indirect) form = cursor.uleb();
  switch (form) {
    case DW_FORM_flag_present:
    case DW_FORM_implicit_const: return {form, 1};
    case DW_FORM_data1:
    case DW_FORM_ref1:
    case DW_FORM_flag:
    case DW_FORM_strx1:
    case DW_FORM_addrx1: return {form, cursor.byte()};
    case DW_FORM_data2:
    case DW_FORM_ref2:
    case DW_FORM_strx2:
    case DW_FORM_addrx2: return {form, cursor.number(2)};
    case DW_FORM_strx3:
    case DW_FORM_addrx3: return {form, cursor.number(3)};
    case DW_FORM_data4:
    case DW_FORM_ref4:
    case DW_FORM_ref_sup4:
    case DW_FORM_strx4:
    case DW_FORM_addrx4: return {form, cursor.number(4)};
    case DW_FORM_data8:
    case DW_FORM_ref8:
    case DW_FORM_ref_sup8:
    case DW_FORM_ref_sig8: return {form, cursor.number(8)};
    case DW_FORM_sdata: return {form, cursor.sleb()};
    case DW_FORM_udata:
    case DW_FORM_ref_udata:
    case DW_FORM_strx:
    case DW_FORM_addrx:
    case DW_FORM_loclistx:
    case DW_FORM_rnglistx:
    case DW_FORM_GNU_addr_index:
    case DW_FORM_GNU_str_index: return {form, cursor.uleb()};
    case DW_FORM_strp:
    case DW_FORM_line_strp:
    case DW_FORM_strp_sup:
    case DW_FORM_sec_offset:
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_GNU_strp_alt: return {form, cursor.offset()};
    case DW_FORM_addr: return {form, cursor.address()};
    case DW_FORM_ref_addr:
      return {form, cursor.encoding.version == 2 ? cursor.address() : cursor.offset()};
    case DW_FORM_string: return {form, 0, cursor.string()};
    case DW_FORM_data16: cursor.take(16); break;
    case DW_FORM_block1: cursor.take(cursor.byte()); break;
    case DW_FORM_block2: cursor.take(cursor.number(2)); break;
    case DW_FORM_block4: cursor.take(cursor.number(4)); break;
    case DW_FORM_block:
    case DW_FORM_exprloc: cursor.take(cursor.uleb()); break;
    default: cursor.take(UINT64_MAX);
  }
  return {form};
}

const Abbreviations::Layout* Abbreviations::find(uint64_t code) {
  // Some take no bytes, so each byte of the entries could otherwise cost any amount of time.
  constexpr size_t kMostAttributes = 256;
  if (const auto known = layouts_.find(code); known != layouts_.end()) return &known->second;
  while (const uint64_t next = unread_.uleb()) {
    Layout layout{unread_.uleb(), unread_.byte() != 0};
    while (true) {
      const uint64_t attribute = unread_.uleb();
      const uint64_t form = unread_.uleb();
      if (form == 0) break;
      if (layout.attributes.size() == kMostAttributes) {
        throw Error("a binary's DWARF passes the limit of {} attributes in an entry",
                    kMostAttributes);
      }
      layout.attributes.push_back(
          {field_of(attribute), form, form == DW_FORM_implicit_const ? unread_.sleb() : 0});
    }
    const Layout& added = layouts_.try_emplace(next, std::move(layout)).first->second;
    if (next == code) return &added;
  }
  unread_.take(UINT64_MAX);  // what follows is another unit's
  return nullptr;
}

void Abbreviations::read_entry(Cursor& cursor, Entry& entry) {
  const uint64_t code = cursor.uleb();
  const Layout* layout = code != 0 ? find(code) : nullptr;
  entry.present_ = 0;
  entry.tag = layout != nullptr ? layout->tag : 0;
  entry.has_children = layout != nullptr && layout->has_children;
  if (layout == nullptr) {
    if (code != 0) cursor.take(UINT64_MAX);
    return;
  }
  for (const Attribute& attribute : layout->attributes) {
    const auto index = static_cast<unsigned>(attribute.field);
    entry.values_[index] = read_value(cursor, attribute.form);
    if (attribute.form == DW_FORM_implicit_const) entry.values_[index].number = attribute.constant;
    entry.present_ |= 1U << index;
  }
}

}  // namespace branchline::symbols::dwarf
