#include "base/ini.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/text_lines.h"

namespace branchline {
namespace {

constexpr size_t kLargestFile = 4 << 20;
constexpr size_t kLongestSection = 255;  // each entry has a copy

std::string_view unquoted(std::string_view text) {
  const bool quoted = text.size() >= 2 && text.front() == '"' && text.back() == '"';
  return quoted ? text.substr(1, text.size() - 2) : text;
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

bool Ini::Entry::has_key(std::string_view name) const { return lower_case(key) == name; }

Ini::Ini(std::string name, std::string_view text, BareKeys bare_keys) : name_(std::move(name)) {
  if (text.size() > kLargestFile) {
    throw Error("{}: is larger than {} MiB, the limit for an .ini file", name_, kLargestFile >> 20);
  }
  TextLines lines(text);
  std::string section;
  for (std::string_view line; !(line = lines.next()).empty();) {
    line = trim(line.substr(0, line.find_first_of(";#")));
    if (!is_utf8(line)) {
      throw Error("{}: line {} is in another encoding; save it as UTF-8", name_, lines.number());
    }
    if (line.starts_with('[')) {
      section = lower_case(trim(line.substr(1, line.find(']') - 1)));
      if (section.size() > kLongestSection) {
        throw Error("{}: a section's name is longer than the limit of {} bytes", name_,
                    kLongestSection);
      }
    } else if (const size_t equals = line.find('=');
               equals != line.npos || (bare_keys == BareKeys::kKept && !line.empty())) {
      const std::string_view key = trim(line.substr(0, std::min(equals, line.find('('))));
      const std::string_view value = equals != line.npos ? trim(line.substr(equals + 1)) : "";
      index_.try_emplace({section, lower_case(key)}, entries_.size());
      entries_.push_back({section, std::string(key), std::string(unquoted(value))});
    }
  }
}

const std::string* Ini::find(std::string_view section, std::string_view key) const {
  const auto found = index_.find({lower_case(section), lower_case(key)});
  return found != index_.end() ? &entries_[found->second].value : nullptr;
}

const std::string& Ini::text(std::string_view section, std::string_view key) const {
  const std::string* value = find(section, key);
  if (value != nullptr && !value->empty()) return *value;
  throw Error("{}: [{}] lacks {}", name_, printable(section), key);
}

uint64_t Ini::number(std::string_view section, std::string_view key,
                     std::optional<uint64_t> otherwise) const {
  if (otherwise && find(section, key) == nullptr) return *otherwise;
  const std::string& digits = text(section, key);
  if (const auto value = parse_unsigned(digits)) return *value;
  throw Error("{}: {} in [{}] is not a number: '{}'; write hexadecimal as 0x1f", name_, key,
              printable(section), printable(digits));
}

}  // namespace branchline
