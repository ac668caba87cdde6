#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/fields.h"
#include "perfdata/format.h"
#include "perfdata/sample.h"

namespace branchline::perfdata {

// A view of one record. records.h and Recording::sample() read its fields.
struct Record {
  RecordType type{};
  uint16_t misc = 0;
  // Whether `bytes` lie in the mapped file, and so are valid as long as the Recording.
  // Otherwise they last until the cursor's next call.
  bool mapped = false;
  Bytes bytes;          // with the header; in host order and 8-byte aligned
  Bytes payload;        // what follows an AUXTRACE record; always valid as long as the Recording
  uint64_t offset = 0;  // in its file; for a compressed record, that of its container
  const char* file = nullptr;  // its file's name; valid as long as the Recording

  CpuMode mode() const { return static_cast<CpuMode>(misc & 7); }
  Fields body() const {
    return {bytes.subspan(sizeof(RecordHeader)), "record", file, offset, false};
  }
};

// Keeps records beyond a cursor's next call, with no allocation for each.
class RecordArena {
 public:
  // The result is valid until clear(), even if the arena is moved. Mapped bytes are copied
  // too: reading them after the cursor has released their pages would bring those back for good.
  Record keep(const Record& record);
  void clear();

 private:
  std::vector<std::vector<uint64_t>> blocks_;
};

// "MMAP2", as in PERF_RECORD_MMAP2.
std::string_view record_name(RecordType type);

}  // namespace branchline::perfdata
