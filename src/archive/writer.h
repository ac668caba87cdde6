#pragma once

#include <cstdint>
#include <ctime>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "archive/format.h"
#include "base/bytes.h"
#include "base/task_pool.h"

struct ZSTD_CCtx_s;

namespace branchline::archive {

// Writes an archive from start to end, so that it can go into a pipe. Blocks are compressed on
// all workers, a few at a time, and the result does not depend on how many there are.
class ArchiveWriter {
 public:
  using Sink = std::function<void(std::string_view)>;

  ArchiveWriter(Sink sink, unsigned jobs);
  ArchiveWriter(const ArchiveWriter&) = delete;

  // Returns the file's number. `level` is zstd's. `done` is told of each part of `bytes` that is
  // no longer needed, and none is after the call.
  uint32_t add_file(Bytes bytes, int level, std::time_t modified,
                    const std::function<void(Bytes)>& done);
  void add_member(const FileKey& key, uint32_t file);
  // Returns the archive's size.
  uint64_t finish();

 private:
  struct Block {
    uint32_t file = 0;
    std::string bytes;
    std::string stored;
    TaskPool::Handle task;
  };

  struct File {
    std::time_t modified = 0;
    uint32_t block_count = 0;
    std::string blocks;  // as the index has them
  };

  using Context = std::unique_ptr<ZSTD_CCtx_s, size_t (*)(ZSTD_CCtx_s*)>;

  std::string compress(std::string_view bytes, int level, unsigned worker);
  void write_oldest();
  void write(std::string_view bytes);

  Sink sink_;
  uint64_t size_ = 0;
  std::vector<File> files_;
  uint32_t member_count_ = 0;
  std::string members_;            // as the index has them
  std::vector<Context> contexts_;  // by worker
  std::deque<Block> pending_;
  TaskPool pool_;  // last, since its tasks use the rest
};

}  // namespace branchline::archive
