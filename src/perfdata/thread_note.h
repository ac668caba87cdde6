#pragma once

#include <cstdint>
#include <optional>

#include "perfdata/record.h"

namespace branchline::perfdata {

// What happened to a thread in the kernel, which trace does not show. Our recorders write it as the
// body of a READ record, of which perf makes nothing. It starts as an EmulationNote does.
struct ThreadNote {
  enum class Kind : uint64_t {
    // "systcall", before the thread is switched out in the system call `value` of `machine`
    kSystemCall = 0x6c6c616374737973,
    kWoken = 0x79625f6e656b6f77,  // "woken_by", before it is switched in: by the thread `value`
    kDied = 0x64656c6c616e6773,   // "sgnalled": its process died of the signal `value`
  };

  int32_t pid = 0;
  int32_t tid = 0;  // -1 if unknown
  uint64_t count = 0;
  uint64_t id = 0;
  Kind kind{};
  uint64_t perfs_id = 0;
  uint64_t value = 0;
  uint64_t machine = 0;  // EM_*
};

// Nothing for any other record.
inline std::optional<ThreadNote> read_thread_note(const Record& record) {
  using enum ThreadNote::Kind;
  if (record.type != RecordType::kRead) return std::nullopt;
  const Bytes body = record.body().rest();
  if (body.size() < sizeof(ThreadNote)) return std::nullopt;
  const auto note = load<ThreadNote>(body.data());
  const bool is_one = note.kind == kSystemCall || note.kind == kWoken || note.kind == kDied;
  return is_one ? std::optional(note) : std::nullopt;
}

}  // namespace branchline::perfdata
