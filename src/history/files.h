#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <tuple>

#include "history/history.h"
#include "perfdata/records.h"

namespace branchline::history {

// Interns the files of a recording, and names them as perf does.
class Files {
 public:
  void add_build_id(std::string_view path, std::string_view build_id, bool kernel);

  // What a record maps. `file` is null for a kernel record that perf ignores.
  Mapping user_mapping(const perfdata::Mmap& mmap, int32_t pid);
  Mapping kernel_mapping(const perfdata::Mmap& mmap);
  Mapping kernel_symbol_mapping(const perfdata::Ksymbol& symbol);

 private:
  File& intern(File::Kind kind, std::string_view path, std::string_view build_id);
  File& kernel(const perfdata::Mmap& mmap);
  File& module(const perfdata::Mmap& mmap);

  std::deque<File> files_;
  // The views point into `files_`.
  std::map<std::tuple<File::Kind, std::string_view, std::string_view>, File*> interned_;
  const File* kernel_ = nullptr;

  // From the header's build-ID table.
  std::map<std::string, std::string, std::less<>> listed_ids_;      // by path
  std::map<std::string, std::string, std::less<>> listed_modules_;  // paths by short name
  std::string listed_kernel_;
};

}  // namespace branchline::history
