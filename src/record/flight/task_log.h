#pragma once

#include <cstdint>
#include <map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "record/flight/record_list.h"

namespace branchline::record {

// The records whose effect lasts: threads, their names, and maps. However old, they are kept for as
// long as any trace may need them.
class TaskLog {
 public:
  // What the trace in memory is of. Times are those of RecordList::Entry::order.
  struct Needs {
    std::map<int32_t, uint64_t> threads;  // each with its earliest time
    std::vector<std::pair<uint64_t, uint64_t>> spans;
    uint64_t settled = 0;  // the trace of a thread that ended after this record may be yet to come
  };

  static bool takes(perfdata::RecordType type);

  void add(const RecordList::Entry& entry, const perfdata::Record& record);
  // Drops the threads that have ended, and what later records have replaced.
  void prune(const Needs& needs);

  bool knows(int32_t tid) const { return known_.contains(tid); }
  const RecordList& records() const { return records_; }

 private:
  RecordList records_;
  std::unordered_set<int32_t> known_;
};

}  // namespace branchline::record
