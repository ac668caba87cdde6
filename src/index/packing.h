#pragma once

// Turns values into bytes and back. A struct names its members once, for both ways:
//
//   void fields(auto& io) { io(time, names); }
//
// or in a free function `fields(io, value)`. The bytes hold for one build of the program only.

#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <protozero/varint.hpp>
#include <ranges>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace branchline::index {

// For values without pointers. Another kind gives `number_of(pointer)` and `at(number)`.
struct NoPointers {};

template <typename T>
concept IsNumber = std::is_integral_v<T> || std::is_enum_v<T>;
template <typename T>
concept IsOptional = requires(T value) { value.reset(), *value; };
template <typename T>
concept IsPair = requires(T value) { value.first, value.second; };

void visit_fields(auto& io, auto& value) {
  if constexpr (requires { value.fields(io); }) {
    value.fields(io);
  } else {
    fields(io, value);
  }
}

template <typename Pointers = NoPointers>
class Packer {
 public:
  explicit Packer(Pointers* pointers = nullptr) : pointers_(pointers) {}

  void operator()(const auto&... values) { (put(values), ...); }
  std::string take() { return std::exchange(bytes_, {}); }

 private:
  template <typename T>
  void put(const T& value) {
    if constexpr (IsNumber<T>) {
      protozero::write_varint(std::back_inserter(bytes_), static_cast<uint64_t>(value));
    } else if constexpr (std::is_pointer_v<T>) {
      put(pointers_->number_of(value));
    } else if constexpr (std::is_same_v<T, std::string>) {
      put(value.size());
      bytes_ += value;
    } else if constexpr (IsOptional<T>) {
      put(static_cast<bool>(value));
      if (value) put(*value);
    } else if constexpr (IsPair<T>) {
      (*this)(value.first, value.second);
    } else if constexpr (std::ranges::range<T>) {
      put(value.size());
      for (const auto& item : value) put(item);
    } else {
      visit_fields(*this, const_cast<T&>(value));
    }
  }

  Pointers* pointers_;
  std::string bytes_;
};

// Throws protozero::exception if the bytes end too soon.
template <typename Pointers = NoPointers>
class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes, Pointers* pointers = nullptr)
      : next_(bytes.data()), end_(bytes.data() + bytes.size()), pointers_(pointers) {}

  void operator()(auto&... values) { (get(values), ...); }
  std::string_view rest() const { return {next_, end_}; }

 private:
  uint64_t number() { return protozero::decode_varint(&next_, end_); }
  // Each item takes at least a byte.
  size_t size() {
    const uint64_t size = number();
    if (size > rest().size()) throw protozero::end_of_buffer_exception();
    return size;
  }

  template <typename T>
  void get(T& value) {
    if constexpr (IsNumber<T>) {
      value = static_cast<T>(number());
    } else if constexpr (std::is_pointer_v<T>) {
      value = pointers_->at(number());
    } else if constexpr (std::is_same_v<T, std::string>) {
      const size_t length = size();
      value.assign(std::exchange(next_, next_ + length), length);
    } else if constexpr (IsOptional<T>) {
      value.reset();
      if (number() != 0) get(make(value));
    } else if constexpr (IsPair<T>) {
      (*this)(value.first, value.second);
    } else if constexpr (requires { typename T::key_type; }) {
      get_sorted(value);
    } else if constexpr (std::ranges::range<T>) {
      [[maybe_unused]] const size_t count = size();
      if constexpr (requires { value.resize(count); }) value.resize(count);
      for (auto& item : value) get(item);
    } else {
      visit_fields(*this, value);
    }
  }

  template <typename T>
  void get_sorted(T& items) {
    items.clear();
    for (size_t left = size(); left != 0; --left) {
      typename T::key_type key{};
      get(key);
      if constexpr (requires { typename T::mapped_type; }) {
        get(items[key]);
      } else {
        items.insert(key);
      }
    }
  }

  template <typename T>
  static T& make(std::optional<T>& value) {
    return value.emplace();
  }
  template <typename T>
  static T& make(std::unique_ptr<T>& value) {
    return *(value = std::make_unique<T>());
  }

  const char* next_;
  const char* end_;
  Pointers* pointers_;
};

std::string pack(const auto&... values) {
  Packer packer;
  packer(values...);
  return packer.take();
}

}  // namespace branchline::index
