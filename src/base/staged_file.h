#pragma once

#include <string>
#include <string_view>

#include "base/descriptor.h"

namespace branchline {

// An output that gets its name only when it is whole. Until then it is written under another name
// in the same folder, and an exception or a fatal signal removes it. One may exist at a time.
//
// What cannot be replaced is written directly: a device, a named pipe, or a file that is reached
// through a descriptor, as /dev/stdout is.
class StagedFile {
 public:
  // Only the owner may read a new file. One that replaces another may take over its permissions.
  enum class Access : bool { kPrivate, kAsBefore };

  StagedFile(const std::string& name, Access access);
  StagedFile(const StagedFile&) = delete;
  ~StagedFile();

  // Where to write, unless write() does it. The file is there.
  const std::string& path() const { return path_; }
  // -1 for a file that is written directly, until write() has opened it.
  int descriptor() const { return file_.get(); }
  void write(std::string_view bytes);
  // Throws Error, and leaves the earlier file, unless InputWatch::verify() passes.
  void publish();

  // Safe in a signal handler.
  static void remove_unfinished();

 private:
  void copy_permissions() const;

  std::string name_;
  Access access_;
  std::string target_;  // empty if the file is written directly
  std::string path_;
  Descriptor file_;
};

}  // namespace branchline
