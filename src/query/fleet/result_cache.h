#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/input_watch.h"
#include "index/cache.h"

namespace branchline::query::fleet {

// Tells builds of this program apart, on any machine.
const std::string& program_id();

// Keeps each recording's result between runs. A result holds for one build of the program, and only
// while every path that was tried for it is as it was. So a binary that turns up later counts too.
class ResultCache {
 public:
  // Beside the indexes. Nothing if this user has no cache folder.
  static std::optional<std::filesystem::path> usual_folder();

  // `question` stands for the options. `version` stands for the files that they name.
  ResultCache(std::filesystem::path folder, uint64_t question, uint64_t version);

  struct Entry {
    InputWatch::Stamps stamps;
    std::string result;
  };
  std::optional<Entry> load(const std::string& recording);
  // Throws Error.
  void store(const std::string& recording, const Entry& entry) const;

 private:
  index::Key key_of(const std::string& recording) const;
  index::Cache shard_of(const index::Key& key) const;

  std::filesystem::path folder_;
  uint64_t question_;
  uint64_t version_;
  InputWatch::Stamps stamps_;  // so far, since most recordings need the same files
};

}  // namespace branchline::query::fleet
