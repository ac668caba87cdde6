#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/contents.h"
#include "files/binary.h"
#include "files/build_id_cache.h"
#include "history/history.h"

namespace branchline::files {

// Where on this machine an ELF file of a recording may be; docs/finding-code.md has the order.
// A file with another build ID is passed over. Each search returns null if it finds nothing.
// Safe to use from any thread.
class SearchPaths {
 public:
  using Found = std::shared_ptr<const Contents>;
  using Test = bool (*)(const Binary&);

  // `symfs` stands for the recorded machine's root, unless it is empty.
  explicit SearchPaths(const std::string& symfs);

  // The file that ran.
  Found code(const history::File& file) const;
  // The same at one path.
  static Found code_at(const std::string& path, const history::File& file);
  // The first of the file's copies and debug files that passes the test. `code` may be null.
  Found debug_file(const history::File& file, const Binary* code, Test test) const;
  // The file that dwz has made `user` depend on.
  Found shared_debug_file(const Binary& user, const Binary::SharedDebugLink& link) const;

  // The same from debuginfod servers.
  static Found download_code(const history::File& file);
  static Found download_debug_file(const std::string& build_id, Test test);

  // What lies at the recorded path instead, for a message. Empty if there is nothing to say.
  std::string obstacle(const history::File& file) const;

 private:
  // A tree of files, and the build-ID cache that goes with it.
  struct Root {
    std::string path;
    BuildIdCache cache;
  };

  // Without an ID nothing would show that a file is the wrong one, so only the first is searched.
  std::span<const Root> roots_for(const std::string& build_id) const;

  std::vector<Root> roots_;
};

}  // namespace branchline::files
