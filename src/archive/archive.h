#pragma once

#include <cstdint>
#include <ctime>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "archive/format.h"
#include "base/contents.h"
#include "base/descriptor.h"
#include "base/input_file.h"

namespace branchline {
class Fields;
}

namespace branchline::archive {

// An open archive. Its files are decompressed when they are first wanted, on all cores, into
// files without a name; so the system can page them as it does the originals. Damage is an Error.
// Safe to use from any thread.
class Archive {
 public:
  struct Member {
    FileKey key;
    uint32_t file;  // members with the same bytes share one
    uint64_t size;
    uint64_t stored_size;
  };

  static bool starts_like_one(Bytes bytes);

  // Reads only the index.
  explicit Archive(InputFile input);
  Archive(const Archive&) = delete;

  const std::string& name() const { return input_.name(); }
  const std::vector<Member>& members() const { return members_; }
  // The recording's files, in order. There is at least one.
  std::vector<const Member*> recording_parts() const;
  // The member with this key; failing that, one with its role and build ID; or null.
  const Member* find(const FileKey& key) const;

  // Each call gives a mapping of its own.
  std::shared_ptr<const Contents> open(const Member& member) const;
  // Each call decompresses anew.
  InputFile open_as_input(const Member& member, std::string name) const;
  // Its first block, which is empty if that is damaged.
  std::vector<uint8_t> start_of(const Member& member) const;
  // Writes the member into a regular file that is empty. `target` names that in messages.
  void extract(const Member& member, int file, const std::string& target) const;

 private:
  struct Block {
    uint64_t offset;
    uint32_t stored_size;
    uint32_t size;
  };

  struct File {
    std::vector<Block> blocks;
    uint64_t size = 0;
    uint64_t stored_size = 0;
    std::time_t modified = 0;
    uint64_t scratch_offset = 0;
    std::mutex mutex;
    bool in_scratch = false;
  };

  uint64_t find_index() const;
  void decompress_index(uint64_t offset);
  void read_files(Fields& in, uint64_t end);
  void read_members(Fields& in);
  void decompress(const File& file, int target, uint64_t offset, const std::string& name) const;
  int scratch() const;
  [[noreturn]] void fail(uint64_t offset, std::string_view problem) const;

  InputFile input_;
  std::vector<uint8_t> index_;  // the keys point into it
  mutable std::deque<File> files_;
  std::vector<Member> members_;
  std::map<FileKey, size_t> by_key_;
  std::map<FileKey, size_t> by_build_id_;  // these keys have no name

  uint64_t recording_size_ = 0;
  // One temporary file has room for everything but the recording.
  uint64_t scratch_size_ = 0;
  mutable std::mutex scratch_mutex_;
  mutable Descriptor scratch_;
};

}  // namespace branchline::archive
