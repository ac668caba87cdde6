#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "symbols/dwarf/entry.h"
#include "symbols/dwarf/file.h"
#include "symbols/dwarf/range_map.h"

namespace branchline::symbols::dwarf {

class LineTable;
class Units;

// A unit of .debug_info: its entries, and what their values refer to.
class Unit {
 public:
  // `header` is at the unit's version, and ends where the unit does.
  Unit(Units& all, uint64_t offset, Cursor header);
  Unit(const Unit&) = delete;
  ~Unit();

  uint64_t offset() const { return offset_; }
  const Encoding& encoding() const { return children_.encoding; }
  const Sections& sections() const;
  const Entry& root() const { return root_; }
  // What a skeleton and its split unit have in common; 0 for other units.
  uint64_t split_id() const { return split_id_; }
  // A split unit has its addresses and lines in the program.
  void join(Unit& skeleton);

  // At the entry after the root.
  Cursor children() const { return children_; }
  void read_entry(Cursor& cursor, Entry& entry) { abbreviations_->read_entry(cursor, entry); }

  struct Reference {
    Unit* unit;
    Cursor entry;
  };
  // These take null, for an attribute that is missing.
  std::optional<Reference> follow(const Value* value);
  std::string_view text(const Value* value) const;
  std::optional<uint64_t> address(const Value* value) const;

  // The entry of the class that has this member function, if the function has no line of its own.
  std::optional<Cursor> class_of(const Cursor& member);

  // In DWARF's order, without those of discarded code. Some may be empty.
  std::vector<Range> ranges(const Entry& entry) const;
  LineTable& lines();

 private:
  uint64_t indexed_address(uint64_t index) const;
  void add_range(uint64_t start, uint64_t end, std::vector<Range>& ranges) const;
  void add_old_ranges(uint64_t offset, std::vector<Range>& ranges) const;
  void add_listed_ranges(const Value& list, std::vector<Range>& ranges) const;

  Units& all_;
  uint64_t offset_;
  Cursor children_;
  Abbreviations* abbreviations_;
  Entry root_;
  uint64_t split_id_ = 0;
  Unit* linked_ = this;  // or the skeleton
  uint64_t str_offsets_base_ = 0;
  uint64_t rnglists_base_ = 0;
  std::unique_ptr<LineTable> lines_;
  std::optional<std::map<const char*, Cursor>> classes_;  // by the entries of members
};

// The units of one .debug_info section.
class Units {
 public:
  // `shared` is what dwz moved out of them, or null.
  explicit Units(const Sections& sections, Units* shared = nullptr);
  Units(const Units&) = delete;

  auto begin() { return units_.begin(); }
  auto end() { return units_.end(); }

 private:
  friend class Unit;

  std::optional<Unit::Reference> entry_at(uint64_t offset);
  void count_range();

  Sections sections_;
  Units* shared_;
  uint64_t ranges_read_ = 0;
  std::map<uint64_t, Abbreviations> abbreviations_;  // by offset
  std::deque<Unit> units_;
};

}  // namespace branchline::symbols::dwarf
