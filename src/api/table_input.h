#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <string>
#include <vector>

#include "tables/table.h"

namespace branchline::api {

// What it takes to open a recording again. Each reading of a table does so, since it has a
// selection of its own, and may run beside others or outlive the recording.
class TableInput {
 public:
  // From the arguments of branchline_open().
  TableInput(const char* path, const char* const* options);

  bool is_pipe() const;
  // With the options of branchline_table(). Throws UsageError.
  TableInput with(const char* const* options) const;
  // Throws the UsageError that a reading would. `source` is that of the open recording.
  void check(const tables::Table& table, const input::Source& source) const;
  // Throws Error unless the path still leads to what was opened.
  perf_compat::samples::SampleOptions options_to_reopen() const;

 private:
  perf_compat::samples::SampleOptions parse() const;

  std::string path_;
  std::vector<std::string> options_;
  std::filesystem::path folder_;  // that was the current one
  struct stat status_{};
};

}  // namespace branchline::api
