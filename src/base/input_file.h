#pragma once

#include <chrono>
#include <ctime>
#include <memory>
#include <string>

#include "base/bytes.h"

namespace branchline {

class Spool;

// The descriptor of a new file without a name, or -1.
int open_temporary_file();

// Whether what a path names can be read only once. "-" is standard input.
bool is_pipe(const std::string& path);

// An input, mapped read-only. "-" is standard input. What cannot be mapped, such as a pipe, is
// copied to an unlinked temporary file.
class InputFile {
 public:
  // The most that the kernel maps at one fault: a large folio of the page cache.
  static constexpr uintptr_t kFaultSize = 2 << 20;

  // Unless `live`, it waits for the end of a pipe.
  explicit InputFile(const std::string& path, bool live = false);
  // An open file, which need not stay open.
  InputFile(int file, size_t size, std::string name, std::time_t modified);
  InputFile(InputFile&&) noexcept;
  ~InputFile();

  const std::string& name() const { return name_; }
  Bytes bytes() const { return {map_.get(), size_}; }
  std::time_t modified() const { return modified_; }

  // Drops the pages behind the part of `range` that lies in this input, and those that were mapped
  // along with them. They stay readable.
  void release(Bytes range) const;

  // The rest is for a live pipe. Bytes stay where they are as it grows.
  bool is_growing() const { return growing_; }
  // Takes in what has come after `patience`, or at the pipe's end if that is sooner. Returns how
  // long ago the last of it came.
  std::chrono::nanoseconds grow(std::chrono::nanoseconds patience);
  void grow_to_end();
  uint64_t size_ago(std::chrono::nanoseconds age) const;
  // Frees the disk space behind bytes that will not be read again.
  void discard(uint64_t start, uint64_t end) const;

 private:
  struct Unmap {
    size_t size;
    void operator()(uint8_t* start) const;
  };

  bool map(int file, size_t size);

  std::string name_;
  std::unique_ptr<Spool> spool_;
  std::unique_ptr<uint8_t, Unmap> map_;
  size_t size_ = 0;
  bool growing_ = false;
  std::time_t modified_ = 0;
};

}  // namespace branchline
