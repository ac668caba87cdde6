#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "base/warnings.h"

namespace branchline::record {

// Finds the code that the values of --trigger mean: a function, or FILE:LINE.
class Places {
 public:
  struct Place {
    uint64_t offset;  // in a file
    size_t name;      // its index
  };

  explicit Places(std::vector<std::string> names)
      : names_(std::move(names)), is_found_(names_.size()) {}

  const std::vector<std::string>& names() const { return names_; }
  // `source` is where the file at `path` can be opened. Each file is searched once.
  const std::vector<Place>& in_file(const std::string& path, const std::string& source);
  // `so_far` is for a program that still runs.
  void warn_about_missing(Warnings& warnings, bool so_far) const;

 private:
  std::vector<std::string> names_;
  std::vector<bool> is_found_;
  // By device, inode and time of change.
  std::map<std::tuple<uint64_t, uint64_t, int64_t, int64_t>, std::vector<Place>> files_;
};

}  // namespace branchline::record
