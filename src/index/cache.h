#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace branchline::index {

struct Key {
  std::string recording;  // its whole path
  uint64_t slot = 0;      // of the path and the options. A new entry replaces the one with its slot
  uint64_t version = 0;   // of everything else that the entry depends on
};

// A private folder of entries, of which those used longest ago make room for new ones. An entry
// appears whole or not at all, so any number of commands may use the folder at once.
class Cache {
 public:
  struct Limits {
    uint64_t bytes = uint64_t{1} << 30;
    size_t entries = 256;
  };

  struct Entry {
    std::filesystem::path path;
    uint64_t size;
    std::filesystem::file_time_type used;
  };

  // In $XDG_CACHE_HOME, or else in ~/.cache. Nothing if this user has neither.
  static std::optional<Cache> of_user();
  Cache(std::filesystem::path folder, Limits limits)
      : folder_(std::move(folder)), limits_(limits) {}

  const std::filesystem::path& folder() const { return folder_; }

  // Nothing if it is missing, of another version, or damaged.
  std::optional<std::string> load(const Key& key) const;
  // Returns the size of the file. Throws Error.
  uint64_t store(const Key& key, std::string_view bytes) const;

  std::vector<Entry> entries() const;  // the last one used comes first
  // Empty if it is damaged.
  static std::string recording_of(const Entry& entry);
  // Throws Error.
  void clear() const;

 private:
  std::filesystem::path path_of(const Key& key) const;
  bool is_private() const;
  void make_room(uint64_t size, const std::filesystem::path& replaced) const;

  std::filesystem::path folder_;
  Limits limits_;
};

}  // namespace branchline::index
