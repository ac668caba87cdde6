#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "history/history.h"

namespace branchline::perfdata {
class Recording;
}

namespace branchline::files {

class Binary;
class JitFiles;

// Where and when a recording was made, to judge files by where a build ID does not tell.
struct Origin {
  enum class Architecture : uint8_t { kUnknown, kX86, kArm };

  // `path` is where it was read from.
  static Origin of(const perfdata::Recording& recording, const std::string& path);

  // Whatever is unknown is empty or 0.
  Architecture architecture = Architecture::kUnknown;
  std::string host;
  std::string release;
  // When its file was created and last written, in nanoseconds since 1970.
  int64_t began = 0;
  int64_t ended = 0;
  std::shared_ptr<const JitFiles> jit_files;  // may be null

  bool may_be_this_host() const;
  // Whether the running kernel, and so its vDSO, may be the recorded one.
  bool may_be_this_kernel() const;
  bool was_written_later(const std::string& path) const;
  // Why `binary` cannot be the file that ran; empty if it can. One that the user has vouched for is
  // a copy, so only its code counts.
  std::string_view objection(const Binary& binary, const history::File& file, bool vouched) const;
  // Whether `binary` was written in place after the recording, which has only its build ID.
  bool may_be_patched(const Binary& binary, const history::File& file) const;
};

// For perfdata::MapChecksum.
uint64_t checksum_of(const Binary& binary);
uint32_t checksum_beside_build_id(const Binary& binary);

}  // namespace branchline::files
