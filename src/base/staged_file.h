#pragma once

#include <string>
#include <string_view>

namespace branchline {

// An output that gets its name only when it is whole. Until then it is written under another name
// in the same folder, and an exception or a fatal signal removes it. One may exist at a time.
//
// What cannot be replaced is written directly: a device, a named pipe, or a file that has no name
// and is reached through a descriptor, as /dev/stdout may be.
class StagedFile {
 public:
  // Only the owner may read a private file.
  enum class Access : bool { kPrivate, kShared };

  StagedFile(const std::string& name, Access access);
  StagedFile(const StagedFile&) = delete;
  ~StagedFile();

  // Where to write. The file is there, and empty.
  const std::string& path() const { return path_; }
  void write(std::string_view text) const;
  void publish();

 private:
  std::string name_;
  std::string path_;
};

// Whether both paths lead to one file that exists.
bool is_same_file(const std::string& one, const std::string& other);

}  // namespace branchline
