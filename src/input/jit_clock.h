#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "perfdata/jitdump.h"
#include "perfdata/recording.h"
#include "perfdata/records.h"

namespace branchline::input {

// Turns the stamps in a jitdump into the recording's times.
class JitClock {
 public:
  explicit JitClock(const perfdata::Recording& recording);

  void set_conversion(const perfdata::TimeConv& conversion) { conversion_ = conversion; }
  void add_pair(uint64_t monotonic, uint64_t time) { offsets_[monotonic] = time - monotonic; }

  // Whether the recording tells how its clock relates to this dump's.
  bool is_known(const perfdata::JitDump& dump) const;
  // Otherwise a compiler is taken to have begun its dump when it mapped it, at `mapped`.
  uint64_t time_of(uint64_t stamp, const perfdata::JitDump& dump, uint64_t mapped) const;

 private:
  uint64_t offset_at(uint64_t monotonic) const;

  bool is_monotonic_;
  std::optional<perfdata::TimeConv> conversion_;
  std::map<uint64_t, uint64_t> offsets_;  // by monotonic time
};

}  // namespace branchline::input
