#pragma once

// How a table's rows get into batches, and those to their reader.

#include <bit>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "tables/batch.h"

namespace branchline::tables {

// Gets sealed batches, none of them empty.
using Sink = std::function<void(std::unique_ptr<Batch>)>;

// Passes batches on in order. It joins small ones, since each costs its reader time and memory.
class Outlet {
 public:
  explicit Outlet(Sink sink) : sink_(std::move(sink)) {}

  // Takes `batch`, or only its rows.
  void take(std::unique_ptr<Batch>& batch);
  void flush();

 private:
  Sink sink_;
  std::unique_ptr<Batch> joined_;
  std::shared_ptr<const void> spares_ = Block::keep_spares();
};

// Where a name stands in a dictionary, so that it is looked up only once for each batch.
struct Memo {
  uint64_t stamp = 0;
  int32_t index = 0;
};
// A name with its memo. That serves one column, or those that share its dictionary.
struct Name {
  std::string_view text;
  Memo& memo;

  int32_t index_in(Batch& batch, size_t column) const {
    if (memo.stamp != batch.stamp()) [[unlikely]]
      memo = {batch.stamp(), batch.dictionary(column).index_of(text)};
    return memo.index;
  }
};

// Collects rows on one thread at a time.
template <const auto& kColumns>
class Rows {
 public:
  // A value for each column: a number, an optional one, a text or a Name.
  template <typename... Values>
  [[gnu::always_inline]] void add(const Values&... values) {
    static_assert(sizeof...(Values) == std::size(kColumns));
    put_all(batch(), std::index_sequence_for<Values...>(), values...);
    add_filled(1);
  }

  // For a caller that fills whole columns. It has room for one row at least.
  Batch& batch() {
    if (batch_ == nullptr) [[unlikely]]
      batch_ = std::make_unique<Batch>(kColumns);
    return *batch_;
  }
  void add_filled(size_t count) {
    batch_->add_rows(count);
    if (batch_->room() == 0) [[unlikely]]
      full_.push_back(std::move(batch_));
  }

  void pass_full(Outlet& outlet) {
    for (std::unique_ptr<Batch>& batch : full_) outlet.take(batch);
    full_.clear();
  }
  void pass_all(Outlet& outlet) {
    pass_full(outlet);
    if (batch_ != nullptr) outlet.take(batch_);
  }

 private:
  template <size_t... kIndexes, typename... Values>
  [[gnu::always_inline]] static void put_all(Batch& batch, std::index_sequence<kIndexes...>,
                                             const Values&... values) {
    const size_t row = batch.size();
    (put<kIndexes>(batch, row, values), ...);
  }

  template <size_t kIndex, typename Value>
  [[gnu::always_inline]] static void put(Batch& batch, size_t row, const Value& value) {
    constexpr Type kType = kColumns[kIndex].type;
    if constexpr (kType == Type::kName && std::is_same_v<Value, Name>) {
      batch.values<int32_t>(kIndex)[row] = value.index_in(batch, kIndex);
    } else if constexpr (kType == Type::kName) {
      batch.values<int32_t>(kIndex)[row] = batch.dictionary(kIndex).index_of(value);
    } else if constexpr (kType == Type::kOptionalInt64) {
      batch.values<int64_t>(kIndex)[row] = value.has_value() ? static_cast<int64_t>(*value) : kNull;
    } else if constexpr (kType == Type::kOptionalReal) {
      batch.values<int64_t>(kIndex)[row] = std::bit_cast<int64_t>(value.value_or(-0.0));
    } else if constexpr (kType == Type::kFlag) {
      batch.values<uint8_t>(kIndex)[row] = value ? 1 : 0;
    } else if constexpr (kType == Type::kInt32) {
      batch.values<int32_t>(kIndex)[row] = static_cast<int32_t>(value);
    } else {
      batch.values<uint64_t>(kIndex)[row] = value;
    }
  }

  std::unique_ptr<Batch> batch_;
  std::vector<std::unique_ptr<Batch>> full_;
};

template <typename Value>
std::optional<Value> value_if(bool is_known, Value value) {
  return is_known ? std::optional(value) : std::nullopt;
}

}  // namespace branchline::tables
