#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace branchline {

// A file of [sections] and key=value lines, such as a snapshot's or perf's configuration. Sections
// and keys are found in either letter case.
class Ini {
 public:
  struct Entry {
    std::string section;  // in lower case
    std::string key;      // without the notes in brackets that a register's has
    std::string value;

    bool has_key(std::string_view name) const;
  };

  // What becomes of a line without '='. If it is kept, its value is empty.
  enum class BareKeys : uint8_t { kSkipped, kKept };

  // `name` is for messages. Throws Error if `text` is too large or is not such text.
  Ini(std::string name, std::string_view text, BareKeys bare_keys = BareKeys::kSkipped);

  const std::string& name() const { return name_; }
  const std::vector<Entry>& entries() const { return entries_; }

  // The first value of a key, or null.
  const std::string* find(std::string_view section, std::string_view key) const;
  // These throw Error if there is none.
  const std::string& text(std::string_view section, std::string_view key) const;
  uint64_t number(std::string_view section, std::string_view key,
                  std::optional<uint64_t> otherwise = {}) const;

 private:
  std::string name_;
  std::vector<Entry> entries_;
  std::map<std::pair<std::string, std::string>, size_t> index_;
};

std::string lower_case(std::string_view text);

}  // namespace branchline
