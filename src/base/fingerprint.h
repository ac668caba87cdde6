#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace branchline {

// A hash that tells whether something has changed. It holds for one build of the program only.
class Fingerprint {
 public:
  Fingerprint& add(uint64_t number);
  Fingerprint& add(std::string_view bytes);
  // Which file lies at `path`, and when it was last changed. Its bytes are not read.
  // Without `counts_links`, a new hard link is no change, but neither is a write with its date
  // undone.
  Fingerprint& add_status_of(const std::string& path, bool counts_links = true);

  uint64_t value() const { return value_; }

 private:
  uint64_t value_ = 0;
};

}  // namespace branchline
