#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/bytes.h"

namespace branchline {

// The bytes of a file, in a private mapping. It holds no descriptor, so any number may exist.
class Contents {
 public:
  // Null unless `path` is a regular file that can be read. Files in /proc and /sys, which cannot
  // be mapped, are copied.
  static std::shared_ptr<const Contents> open(const std::string& path);
  // The same for a path that the user names, which may also be a pipe.
  static std::shared_ptr<const Contents> open_named(const std::string& path);
  // The same for a path that a recording names. It reads none of the kernel's files, since that can
  // have effects.
  static std::shared_ptr<const Contents> open_stored(const std::string& path);
  // Null on failure, with errno set. `offset` is a multiple of the page size.
  static std::shared_ptr<const Contents> map(int file, uint64_t offset, uint64_t size);
  static std::shared_ptr<const Contents> copy(Bytes bytes);

  Contents(uint8_t* start, size_t size, bool from_file, std::string path)
      : start_(start), size_(size), from_file_(from_file), path_(std::move(path)) {}
  Contents(const Contents&) = delete;
  ~Contents();

  Bytes bytes() const { return {start_, size_}; }
  std::string_view text() const { return {reinterpret_cast<const char*>(start_), size_}; }
  // Empty unless it came from open().
  const std::string& path() const { return path_; }

  // Lets the system take back the memory. The bytes stay readable.
  void release() const;

 private:
  uint8_t* start_;
  size_t size_;
  bool from_file_;
  std::string path_;
};

}  // namespace branchline
