#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <tuple>

#include "perfdata/writer.h"
#include "record/file_series.h"

namespace branchline::record {

// The files of a flight recorder. Each gets its name only when it is whole, and PATH is a second
// name for the newest.
class KeptFiles {
 public:
  using Identity = std::tuple<uint64_t, int64_t, int64_t>;  // an inode, and when it was written

  // Throws Error if no file can be made there.
  KeptFiles(std::string path, uint64_t most);

  // `fill` writes the recording, and finishes it. Returns its name. Throws Error.
  std::string add(const std::function<void(perfdata::Writer&)>& fill);

  const FileSeries& series() const { return series_; }
  uint64_t last_size() const { return last_size_; }

 private:
  void name_newest(const std::string& name);

  std::string path_;
  FileSeries series_;
  Identity linked_;  // of the file that was last given the name PATH
  uint64_t last_size_ = 0;
};

}  // namespace branchline::record
