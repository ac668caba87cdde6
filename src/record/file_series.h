#pragma once

#include <cstdint>
#include <deque>
#include <string>

namespace branchline::record {

// Names recordings as perf's --switch-output does, PATH.YYYYMMDDhhmmsscc, and deletes the oldest.
// It deletes only what it has named itself.
class FileSeries {
 public:
  // 0 keeps all.
  FileSeries(std::string path, uint64_t most) : path_(std::move(path)), most_(most) {}

  // One that is not in use, and that sorts after the others.
  std::string next_name();
  // Call it once a file has that name.
  void add(std::string name);

  uint64_t added() const { return added_; }
  uint64_t deleted() const { return deleted_; }

 private:
  std::string path_;
  uint64_t most_;
  std::deque<std::string> names_;
  int64_t last_stamp_ = 0;  // in hundredths of a second
  uint64_t added_ = 0;
  uint64_t deleted_ = 0;
};

}  // namespace branchline::record
