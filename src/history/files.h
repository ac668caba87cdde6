#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <tuple>

#include "history/history.h"
#include "history/kernel_code.h"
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

  void use_kernel_core(const KernelCore& core) { core_ = &core; }
  void add_kernel_function(uint64_t address, Bytes code) { function_ = {address, code}; }
  const File& jit_dump(std::string_view path, Bytes contents, uint16_t machine);
  const File& patch_file(Patch patch);

  const std::deque<File>& all() const { return files_; }  // by index

 private:
  File& add(File::Kind kind, std::string_view path);
  File& intern(File::Kind kind, std::string_view path, std::string_view build_id);
  File& program(const perfdata::Mmap& mmap);
  File& kernel(const perfdata::Mmap& mmap);
  File& module(const perfdata::Mmap& mmap);

  std::deque<File> files_;
  // The views point into `files_`.
  std::map<std::tuple<File::Kind, std::string_view, std::string_view>, File*> interned_;
  // Programs without a build ID, by path and by checksum or else inode.
  std::map<std::tuple<std::string_view, uint64_t>, File*> stamped_;
  const File* kernel_ = nullptr;
  const KernelCore* core_ = nullptr;
  std::pair<uint64_t, Bytes> function_;  // for the next KSYMBOL record
  // A static key that is switched back and forth needs only two.
  std::map<Patch, const File*> patches_;

  // From the header's build-ID table.
  std::map<std::string, std::string, std::less<>> listed_ids_;      // by path
  std::map<std::string, std::string, std::less<>> listed_modules_;  // paths by short name
  std::string listed_kernel_;
};

}  // namespace branchline::history
