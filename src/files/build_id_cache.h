#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/contents.h"
#include "base/warnings.h"

namespace branchline::files {

constexpr std::string_view kDebugRoot = "/usr/lib/debug";

// ROOT/.build-id/12/3456
std::string build_id_path(std::string_view root, std::string_view build_id);

// The vDSO of this process, or null.
std::shared_ptr<const Contents> own_vdso();

// perf's store of the files that were recorded, which either tool can fill and read. Each has a
// folder NAME/BUILD-ID with files by kind ("elf", "debug", "vdso", "kallsyms"), and a link to it.
class BuildIdCache {
 public:
  // The one in ~/.debug.
  BuildIdCache();
  explicit BuildIdCache(std::string root) : root_(std::move(root)) {}

  const std::string& root() const { return root_; }
  // Whether the folder that holds it exists. It is never made.
  bool has_home() const;
  // Where such a file would be. Empty for an empty ID.
  std::string path_of(std::string_view build_id, std::string_view kind) const;
  bool has(std::string_view build_id, std::string_view kind) const;

  // These do nothing if the cache has the file already, or if there is no home folder. A recording
  // is of use without them, so a failure is one warning.
  //
  // `file` is open for reading, and is kept only if it still has this ID. Its installed debug file
  // is kept too.
  void keep_binary(std::string_view name, std::string_view build_id, int file,
                   Warnings& warnings) const;
  void keep_bytes(std::string_view name, std::string_view build_id, std::string_view kind,
                  Bytes bytes, Warnings& warnings) const;

 private:
  // Empty on failure.
  std::string make_entry(std::string_view name, std::string_view build_id,
                         Warnings& warnings) const;
  void warn(Warnings& warnings) const;

  std::string root_;
};

}  // namespace branchline::files
