#pragma once

// Some rows of a table, stored by column as Arrow lays them out.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/bytes.h"
#include "tables/block.h"

namespace branchline::tables {

enum class Type : uint8_t {
  kFlag,  // a byte, until the batch is sealed
  kInt32,
  kInt64,
  kUnsigned64,
  kOptionalInt64,
  kOptionalReal,
  kName,  // an index of 32 bits into a dictionary
};

// The bits of a missing value. As a double they are -0.
constexpr int64_t kNull = std::numeric_limits<int64_t>::min();

constexpr size_t width_of(Type type) {
  return type == Type::kFlag ? 1 : type == Type::kInt32 || type == Type::kName ? 4 : 8;
}
constexpr bool is_optional(Type type) {
  return type == Type::kOptionalInt64 || type == Type::kOptionalReal;
}
// In Arrow's notation. For a name, it is that of the index.
const char* format_of(Type type);

struct Column {
  const char* name;
  Type type;
  // Of a name: how many columns to the left the one is whose dictionary it shares. pandas compares
  // only columns with equal dictionaries.
  uint8_t shares = 0;
};
using Columns = std::span<const Column>;

// Distinct texts, which must be printable.
class Dictionary {
 public:
  int32_t index_of(std::string_view text);
  // Spares the search, for a text that is not there yet. index_of() will not find it.
  int32_t add(std::string_view text);

  size_t size() const { return offsets_.size() - 1; }
  std::string_view operator[](size_t index) const {
    return std::string_view(text_).substr(offsets_[index], offsets_[index + 1] - offsets_[index]);
  }
  std::span<const int32_t> offsets() const { return offsets_; }
  const std::string& text() const { return text_; }

  // Frees what only index_of() needs.
  void seal() { indexes_ = Indexes(); }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  using Indexes = std::unordered_map<std::string, int32_t, Hash, std::equal_to<>>;

  std::vector<int32_t> offsets_ = {0};
  std::string text_;
  Indexes indexes_;
};

class Batch {
 public:
  // A batch of branches then fills a huge page. With a power of two, all columns of a row would
  // compete for one set of the cache.
  static constexpr size_t kMostRows = 33'040;

  explicit Batch(Columns columns, size_t capacity = kMostRows);

  Columns columns() const { return columns_; }
  size_t size() const { return size_; }
  size_t room() const { return capacity_ - size_; }
  // No other batch has it, and it changes when the dictionaries are emptied.
  uint64_t stamp() const { return stamp_; }

  template <typename Value>
  Value* values(size_t column) const {
    return static_cast<Value*>(parts_[column].values);
  }
  Dictionary& dictionary(size_t column) { return dictionary_of(*this, column); }
  const Dictionary& dictionary(size_t column) const { return dictionary_of(*this, column); }

  // Once their values are in place.
  void add_rows(size_t count) { size_ += count; }
  // There must be room.
  void append(const Batch& other);
  void clear();

  // No rows can be added after this, and the rest needs it.
  void seal();
  size_t null_count(size_t column) const { return parts_[column].null_count; }
  // Arrow's two buffers. The first is empty unless a value is missing.
  Bytes validity(size_t column) const;
  Bytes data(size_t column) const;

 private:
  struct Part {
    void* values;
    Dictionary dictionary;
    std::vector<uint8_t> bits;  // the flags, or which values are there
    size_t null_count = 0;
  };

  template <typename Self>
  static auto dictionary_of(Self& self, size_t column) -> decltype((self.parts_[0].dictionary)) {
    return self.parts_[column - self.columns_[column].shares].dictionary;
  }

  Columns columns_;
  size_t capacity_;
  size_t size_ = 0;
  uint64_t stamp_;
  std::vector<Part> parts_;
  Block block_;
};

}  // namespace branchline::tables
