#include "tables/batch.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "base/error.h"

namespace branchline::tables {
namespace {

std::atomic<uint64_t> batch_stamps = 0;

size_t column_size(const Column& column, size_t rows) {
  return (rows * width_of(column.type) + Block::kAlignment - 1) & ~(Block::kAlignment - 1);
}

size_t batch_size(Columns columns, size_t rows) {
  size_t size = 0;
  for (const Column& column : columns) size += column_size(column, rows);
  return size;
}

template <typename Value>
std::vector<uint8_t> bits_unless(std::span<const Value> values, Value unset) {
  std::vector<uint8_t> bits((values.size() + 7) / 8);
  for (size_t row = 0; row < values.size(); ++row) {
    bits[row / 8] |= (values[row] != unset ? 1 : 0) << row % 8;
  }
  return bits;
}

}  // namespace

const char* format_of(Type type) {
  switch (type) {
    case Type::kFlag: return "b";
    case Type::kInt32:
    case Type::kName: return "i";
    case Type::kInt64:
    case Type::kOptionalInt64: return "l";
    case Type::kUnsigned64: return "L";
    case Type::kOptionalReal: break;
  }
  return "g";
}

int32_t Dictionary::index_of(std::string_view text) {
  if (const auto known = indexes_.find(text); known != indexes_.end()) return known->second;
  return indexes_.emplace(text, add(text)).first->second;
}

int32_t Dictionary::add(std::string_view text) {
  if (text_.size() + text.size() > INT32_MAX) throw Error("the names of one batch exceed 2 GiB");
  text_ += text;
  offsets_.push_back(static_cast<int32_t>(text_.size()));
  return static_cast<int32_t>(size() - 1);
}

Batch::Batch(Columns columns, size_t capacity)
    : columns_(columns),
      capacity_(capacity),
      stamp_(++batch_stamps),
      parts_(columns.size()),
      block_(batch_size(columns, capacity)) {
  std::byte* next = block_.start();
  for (size_t column = 0; column < columns.size(); ++column) {
    parts_[column].values = next;
    next += column_size(columns[column], capacity);
  }
}

void Batch::append(const Batch& other) {
  for (size_t column = 0; column < columns_.size(); ++column) {
    const Type type = columns_[column].type;
    if (type != Type::kName) {
      std::memcpy(values<uint8_t>(column) + size_ * width_of(type), other.values<uint8_t>(column),
                  other.size_ * width_of(type));
      continue;
    }
    const Dictionary& names = other.dictionary(column);
    std::vector<int32_t> indexes(names.size());
    for (size_t i = 0; i < names.size(); ++i) indexes[i] = dictionary(column).index_of(names[i]);
    std::ranges::transform(std::span(other.values<int32_t>(column), other.size_),
                           values<int32_t>(column) + size_,
                           [&](int32_t index) { return indexes[index]; });
  }
  size_ += other.size_;
}

void Batch::clear() {
  size_ = 0;
  stamp_ = ++batch_stamps;
  for (Part& part : parts_) part.dictionary = {};
}

void Batch::seal() {
  for (size_t column = 0; column < columns_.size(); ++column) {
    Part& part = parts_[column];
    part.dictionary.seal();
    if (columns_[column].type == Type::kFlag) {
      part.bits = bits_unless<uint8_t>({values<uint8_t>(column), size_}, 0);
    } else if (is_optional(columns_[column].type)) {
      const std::span<const int64_t> numbers(values<int64_t>(column), size_);
      part.null_count = std::ranges::count(numbers, kNull);
      if (part.null_count != 0) part.bits = bits_unless(numbers, kNull);
    }
  }
}

Bytes Batch::validity(size_t column) const {
  return null_count(column) != 0 ? Bytes(parts_[column].bits) : Bytes();
}

Bytes Batch::data(size_t column) const {
  const Type type = columns_[column].type;
  if (type == Type::kFlag) return parts_[column].bits;
  return {values<uint8_t>(column), size_ * width_of(type)};
}

}  // namespace branchline::tables
