#pragma once

#include <memory>

#include "perfdata/record.h"
#include "perfdata/recording.h"

namespace branchline::perfdata {

// Reads records in file order. Compressed records are opened, and unknown ones skipped.
class FileCursor {
 public:
  explicit FileCursor(const Recording& recording);
  ~FileCursor();

  // Null at the end. The record is valid until the next call.
  const Record* next();
};

// Reads records in the order in which perf delivers them: the kernel's by time, a round at a
// time, and the rest as they come. A FINISHED_ROUND comes before the records that it releases.
class OrderedCursor {
 public:
  explicit OrderedCursor(const Recording& recording);
  ~OrderedCursor();

  // Null at the end. The record is valid until the next call.
  const Record* next();
};

}  // namespace branchline::perfdata
