#pragma once

#include <cstdint>
#include <string_view>

#include "base/warnings.h"
#include "perfdata/recording.h"
#include "perfdata/writer.h"

namespace branchline::perfdata {

// What the records tell of a machine, for a header that has lost it.
struct MachineFacts {
  std::string_view arch;
  int32_t highest_cpu = 0;
};

// Gives a writer the events, features and build IDs of a recording, and begins it.
void begin_copy(const Recording& recording, const MachineFacts& facts, Writer& writer,
                Warnings& warnings);
// Whether a record of a pipe says what begin_copy() puts in the header.
bool belongs_in_header(RecordType type);

}  // namespace branchline::perfdata
