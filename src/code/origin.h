#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "history/history.h"

namespace branchline::code {

class Binary;

// Where and when a recording was made: all there is to judge a file by if it has no build ID.
struct Origin {
  enum class Architecture : uint8_t { kUnknown, kX86, kArm };

  // Takes a name as uname gives it.
  static Architecture architecture_named(std::string_view machine);

  // Whatever is unknown is empty or 0.
  Architecture architecture = Architecture::kUnknown;
  std::string host;
  std::string release;
  int64_t ended = 0;  // when the recording was last written, in nanoseconds since 1970

  // Whether the running kernel, and so its vDSO, may be the recorded one.
  bool may_be_this_kernel() const;
  bool was_written_later(const std::string& path) const;
  // Why `binary` cannot be the file that ran; empty if it can. One that the user has vouched for is
  // a copy, so only its code counts.
  std::string_view objection(const Binary& binary, const history::File& file, bool vouched) const;
  // Whether nothing but its path speaks for `binary`, and the recording is another machine's.
  bool is_a_guess(const Binary& binary, const history::File& file) const;
};

// For perfdata::MapChecksum.
uint64_t checksum_of(const Binary& binary);

}  // namespace branchline::code
