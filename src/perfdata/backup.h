#pragma once

#include <cstdint>
#include <string>

namespace branchline::perfdata {

// Clears a path for a new recording, in a way that can be undone. An earlier recording becomes
// PATH.old, and the one that had that name waits as PATH.older until the new one is finished.
// A folder counts as a recording only if it holds nothing but a recording's files.
class Backup {
 public:
  // Throws Error.
  explicit Backup(std::string path);
  Backup(const Backup&) = delete;
  ~Backup() { undo(false); }

  // Call it once the new recording is there. Only that is ever removed.
  void note_created();
  // Deletes the oldest recording.
  void confirm();
  // Gives the earlier recordings their names back. The new one is deleted, unless `keep_new`.
  // Returns where that is: PATH.failed, if an earlier one needs the name.
  std::string undo(bool keep_new);

 private:
  std::string path_;
  std::string old_;    // empty if there was no earlier recording
  std::string older_;  // likewise
  bool was_free_ = true;
  uint64_t created_ = 0;  // the inode
  bool is_settled_ = false;
};

}  // namespace branchline::perfdata
