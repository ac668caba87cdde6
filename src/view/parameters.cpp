#include "view/parameters.h"

#include "base/error.h"
#include "base/text.h"

namespace branchline::view {

std::optional<std::string> Parameters::find_text(std::string_view name) const {
  const auto found = request_.parameters.find(name);
  return found != request_.parameters.end() ? std::optional(found->second) : std::nullopt;
}

std::string Parameters::text(std::string_view name) const {
  if (std::optional<std::string> text = find_text(name)) return *text;
  throw Error("'{}' is missing", name);
}

std::optional<uint64_t> Parameters::find_number(std::string_view name) const {
  const std::optional<std::string> text = find_text(name);
  if (!text || text->starts_with('-')) return std::nullopt;
  const std::optional<uint64_t> number = parse_unsigned(*text);
  if (!number || *number >> 62 != 0) throw Error("'{}' is not a number that fits", name);
  return number;
}

uint64_t Parameters::number(std::string_view name) const {
  if (const std::optional<uint64_t> number = find_number(name)) return *number;
  throw Error("'{}' is missing", name);
}

std::string Parameters::key() const {
  std::string key = path();
  for (const auto& [name, value] : request_.parameters) {
    if (name != "cancel") append(key, " {}:{}={}:{}", name.size(), name, value.size(), value);
  }
  return key;
}

}  // namespace branchline::view
