#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "base/task_pool.h"
#include "base/warnings.h"
#include "output/profile/counts.h"
#include "output/profile/target.h"

namespace branchline::output::profile {

// An option that only some formats take. Formats that share one list the same Setting.
struct Setting {
  std::string_view name;
  std::string_view value_name;  // empty for a flag
  std::string_view help;
  void (*check)(std::string_view value) = nullptr;  // throws UsageError
};

// The values of those that were given, by name.
using Settings = std::map<std::string, std::string, std::less<>>;

// What a format needs beyond ranges and taken branches, as bits.
using Needs = uint8_t;
namespace needs {
constexpr Needs kCallees = 1;   // the names of callees in other files
constexpr Needs kCode = 2;      // which instructions ran, which 32-bit Arm trace does not tell
constexpr Needs kTrace = 4;     // every branch: what has no count never ran
constexpr Needs kContexts = 8;  // only trace has these two
constexpr Needs kFirstCalls = 16;
constexpr Needs kContextsIfAny = 32;  // from the inputs that have them
}  // namespace needs

// All that one profile is made from.
struct Request {
  Counts& ran;  // a format may scale them
  const Target& target;
  const Settings& settings;
  TaskPool& pool;
  Warnings& warnings;
};

struct Profile {
  std::string bytes;
  std::string second;   // for Format::second
  std::string summary;  // unless Format::uses_lines
};

// A row of the table of formats.
struct Format {
  // Another file that goes with the profile. It is written where its option says, or beside the
  // profile in a folder.
  struct Second {
    std::string_view option;
    std::string_view help;
    std::string_view extension;
  };

  std::string_view name;
  std::string_view help;
  std::string_view extension;  // of its files in a folder, without the dot
  bool is_text = true;
  bool uses_lines = true;  // so the summary says how much of what ran has none
  std::span<const Setting> settings;
  Second second;
  // Null if it needs nothing more. It may throw UsageError for settings that exclude each other.
  Needs (*needs)(const Settings&) = nullptr;
  // Throws Error for a binary that will not do, before anything is decoded. It may be null.
  void (*check)(const Target&) = nullptr;
  // Throws Error if the binary or the counts do not allow a profile.
  Profile (*write)(const Request&) = nullptr;
};

inline Needs needs_of(const Format& format, const Settings& settings) {
  return format.needs != nullptr ? format.needs(settings) : 0;
}

// For a row whose needs do not depend on settings.
template <Needs kNeeds>
Needs always(const Settings&) {
  return kNeeds;
}

// In the order of --help.
std::span<const Format* const> all_formats();

}  // namespace branchline::output::profile
