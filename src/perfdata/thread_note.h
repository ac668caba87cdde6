#pragma once

#include <cstdint>
#include <optional>

#include "perfdata/recorder_notes.h"

namespace branchline::perfdata {

// What happened to a thread in the kernel, which trace does not show.
//
// kSystemCall comes before the thread is switched out, in the system call `value` of `machine`.
// kWoken comes before it is switched in, and `value` is the thread that woke it.
// With kDied, its process died of the signal `value`.
struct ThreadNote {
  NoteHead head;
  uint64_t value = 0;
  uint64_t machine = 0;  // EM_*
};

// Nothing for any other record.
inline std::optional<ThreadNote> read_thread_note(const Record& record, NoteKind kind) {
  const auto note = read_note<ThreadNote>(record);
  return note && note->head.kind == kind ? note : std::nullopt;
}

inline bool is_thread_note(const Record& record) {
  using enum NoteKind;
  return read_thread_note(record, kSystemCall) || read_thread_note(record, kWoken) ||
         read_thread_note(record, kDied);
}

}  // namespace branchline::perfdata
