#pragma once

// RapidJSON 1.1 adds to a null pointer to find that its stack is empty, which UBSan would stop at.
#ifdef __clang__
#pragma clang attribute push([[clang::no_sanitize("pointer-overflow")]], apply_to = function)
#endif
#include <rapidjson/prettywriter.h>
#ifdef __clang__
#pragma clang attribute pop
#endif

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/text.h"

namespace branchline::output {

// Where RapidJSON writes. With '<' escaped, the text is also safe within an HTML script.
struct JsonText {
  using Ch = char;

  // NOLINTBEGIN(readability-identifier-naming)
  void Put(char letter) { letter == '<' ? text += "\\u003c" : text += letter; }
  void Flush() { text += '\n'; }
  // NOLINTEND(readability-identifier-naming)

  std::string text;
};

// Writes one JSON object. Strings may hold any bytes: they are made printable.
template <typename Writer>
class BasicJson {
 public:
  BasicJson() {
    if constexpr (requires { writer_.SetIndent(' ', 2); }) writer_.SetIndent(' ', 2);
    writer_.StartObject();
  }
  BasicJson(const BasicJson&) = delete;

  void member(std::string_view key, const auto& content) {
    writer_.Key(key.data(), key.size());
    value(content);
  }
  // `fill` writes the object's members.
  void object(std::string_view key, auto fill) {
    writer_.Key(key.data(), key.size());
    element(fill);
  }
  // `fill` writes the array's elements.
  void array(std::string_view key, auto fill) {
    writer_.Key(key.data(), key.size());
    writer_.StartArray();
    fill();
    writer_.EndArray();
  }
  // An object in an array.
  void element(auto fill) {
    writer_.StartObject();
    fill();
    writer_.EndObject();
  }
  // An array with an object for each of `items`.
  void objects(std::string_view key, const auto& items, auto fill) {
    array(key, [&] {
      for (const auto& item : items) element([&] { fill(item); });
    });
  }

  // The whole text, with a newline at its end.
  std::string finish() {
    writer_.EndObject();
    return std::move(out_.text);
  }

 private:
  template <typename Value>
  void value(const Value& content) {
    if constexpr (std::same_as<Value, bool>) {
      writer_.Bool(content);
    } else if constexpr (std::unsigned_integral<Value>) {
      writer_.Uint64(content);
    } else if constexpr (std::signed_integral<Value>) {
      writer_.Int64(content);
    } else if constexpr (std::floating_point<Value>) {
      writer_.Double(content);
    } else if constexpr (std::convertible_to<Value, std::string_view>) {
      const std::string text = printable(content);
      writer_.String(text.data(), text.size());
    } else {
      writer_.StartArray();
      for (const auto& item : content) value(item);
      writer_.EndArray();
    }
  }

  template <typename Value>
  void value(const std::optional<Value>& content) {
    if (content) return value(*content);
    writer_.Null();
  }

  JsonText out_;
  Writer writer_{out_};
};

using CompactJson = BasicJson<rapidjson::Writer<JsonText>>;
using IndentedJson = BasicJson<rapidjson::PrettyWriter<JsonText>>;

// A value for a member that is null unless `is_known`.
template <typename Value>
std::optional<Value> if_known(bool is_known, Value value) {
  return is_known ? std::optional(std::move(value)) : std::nullopt;
}

}  // namespace branchline::output
