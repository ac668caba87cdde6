#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "symbols/dwarf/cursor.h"

namespace branchline::symbols::dwarf {

// An attribute's value as it is written. Its unit knows what it refers to.
struct Value {
  uint64_t form;
  uint64_t number;
  std::string_view text;  // of a string that is written in place
};

// An unknown form ends the cursor, since nothing after it can be read.
Value read_value(Cursor& cursor, uint64_t form);

// The attributes that we read.
enum class Field : uint8_t {
  kName,
  kLinkageName,
  kAbstractOrigin,
  kSpecification,
  kDeclFile,
  kDeclLine,
  kDeclColumn,
  kCallFile,
  kCallLine,
  kCallColumn,
  kDiscriminator,
  kLowPc,
  kHighPc,
  kEntryPc,
  kRanges,
  kProducer,
  kCompDir,
  kStmtList,
  kAddrBase,
  kStrOffsetsBase,
  kRnglistsBase,
  kRangesBase,
  kDwoName,
  kDwoId,
  kOther,
};

// A debugging information entry.
class Entry {
 public:
  // Null if it has none.
  const Value* find(Field field) const {
    const auto index = static_cast<unsigned>(field);
    return (present_ >> index & 1) != 0 ? &values_[index] : nullptr;
  }
  uint64_t number(Field field) const {
    const Value* value = find(field);
    return value != nullptr ? value->number : 0;
  }

  uint64_t tag = 0;  // 0 ends a list of children
  bool has_children = false;

 private:
  friend class Abbreviations;

  uint32_t present_ = 0;
  std::array<Value, static_cast<unsigned>(Field::kOther) + 1> values_{};
};

// The layouts of a unit's entries. They are read as far as needed, since of most units only the
// first entry is.
class Abbreviations {
 public:
  explicit Abbreviations(Cursor table) : unread_(table) {}

  // An entry that cannot be read ends the cursor.
  void read_entry(Cursor& cursor, Entry& entry);

 private:
  struct Attribute {
    Field field;
    uint64_t form;
    uint64_t constant;
  };
  struct Layout {
    uint64_t tag;
    bool has_children;
    std::vector<Attribute> attributes;
  };

  const Layout* find(uint64_t code);

  Cursor unread_;
  std::unordered_map<uint64_t, Layout> layouts_;
};

}  // namespace branchline::symbols::dwarf
