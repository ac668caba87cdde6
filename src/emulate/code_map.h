#pragma once

#include <cstdint>
#include <vector>

#include "emulate/keeper.h"
#include "emulate/processes.h"
#include "emulate/range_map.h"

namespace branchline::emulate {

// Times are in cycles.
struct CodeTimes {
  uint64_t valid_from = 0;
  uint64_t last_used = 0;
};

// Dates the changes to a process's code.
//
// A decoder needs each change after the last use of the old code and before the first use of the
// new. The threads' clocks may be far apart, so a change gets the earliest time that will do. Then
// a thread must wait only to run code in a place that a thread ahead of it has used for other code.
class CodeMap {
 public:
  struct Change {
    uint64_t time;
    bool replaces;
  };
  // `earliest` is the least of the threads' clocks. No thread may be holding a TimedRange.
  Change map(const Mapping& mapping, uint64_t earliest);
  // Any generated code may have changed.
  Change regenerate(uint64_t earliest);
  // The earliest time from `time` on at which a child would get all of this code.
  uint64_t fork(uint64_t time);

  struct TimedRange {
    AddressRange range{};
    CodeTimes* times = nullptr;
  };
  TimedRange place_of(uint64_t address);

  // For what was just mapped.
  void add_triggers(const std::vector<Keeper::Place>& places);
  // By address.
  const std::vector<Keeper::Place>& triggers() const { return triggers_; }

 private:
  struct Code {
    size_t identity;  // of an ELF file and its place. 0 for generated code
    CodeTimes times;
  };

  CodeTimes& times_of(Code& code) { return code.identity == 0 ? generated_ : code.times; }
  Change date(CodeTimes& times, bool replaces, uint64_t earliest);

  RangeMap<Code> code_;
  std::vector<Keeper::Place> triggers_;
  CodeTimes generated_;
  CodeTimes unmapped_;
  uint64_t last_change_ = 0;
  uint64_t last_fork_ = 0;
};

}  // namespace branchline::emulate
