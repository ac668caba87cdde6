#pragma once

#include <cstdint>
#include <ctime>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "base/contents.h"
#include "base/descriptor.h"
#include "base/warnings.h"
#include "files/build_id_cache.h"
#include "record/existing.h"

namespace branchline::record {

// Learns which build of each file the recorded processes ran, and keeps them in the build-ID cache.
// A file is opened when it is first met, since it may be gone or rebuilt by the end; but it is
// copied only then, so as not to disturb what is measured.
class MappedFiles {
 public:
  explicit MappedFiles(bool fills_cache);

  // The map's own ID if it has one. Empty if there is none, or if the file cannot be reached.
  std::string build_id_of(int32_t process, const CodeMap& map);
  // Its symbols are kept too.
  void note_kernel(std::string build_id) { kernel_id_ = std::move(build_id); }

  bool fills_cache() const { return fills_cache_; }
  void fill_cache(Warnings& warnings);

 private:
  struct Held {
    std::string path;
    std::string build_id;
    Descriptor file;  // none once too many are open
  };

  struct Vdso {
    std::shared_ptr<const Contents> contents;
    std::string build_id;
  };

  std::string examine(int32_t process, const CodeMap& map);
  std::string vdso_id(int32_t process, const CodeMap& map);

  files::BuildIdCache cache_;
  bool fills_cache_;
  std::time_t started_ = std::time(nullptr);
  // By path, device, inode and stated ID: containers have different files under one path.
  std::map<std::tuple<std::string, uint32_t, uint32_t, uint64_t, std::string>, std::string> known_;
  std::vector<Held> held_;
  Vdso vdso_;
  Vdso vdso_32_bit_;
  std::string kernel_id_;
};

}  // namespace branchline::record
