#pragma once

// What `archive --time` adds to the part of a recording that it keeps. Each note is a READ record,
// of which perf makes nothing. They are stored data: docs/archive.md has the layout.

#include <cstdint>
#include <optional>
#include <vector>

#include "perfdata/record.h"

namespace branchline::perfdata {

class Payload;
class Recording;

// In nanoseconds, with both ends included. The trace around it is there only for the decoder.
struct WindowNote {
  uint64_t start;
  uint64_t end;
};

// One thread at the start of the window.
struct StackNote {
  static constexpr size_t kMostFrames = 1600;  // what fits in a record

  struct Frame {
    uint64_t address = 0;  // within its function; 0 if that is unknown
    uint64_t return_address = 0;
    uint64_t jump_target = 0;
    uint64_t stub_return = 0;
    uint8_t kind = 0;
    uint8_t thunk = 0;
    uint8_t stub_is_inline = 0;
    uint8_t has_more_jump_targets = 0;
    uint32_t reserved = 0;
  };

  enum class Wait : uint8_t { kNone, kBlocked, kPreempted };

  struct State {
    uint64_t resumes_at = 0;
    uint32_t system_call = 0;
    uint16_t machine = 0;  // EM_*; 0 if the system call is unknown
    uint8_t away = 0;
    Wait wait = Wait::kNone;
    int32_t cpu = -1;     // which it left to wait, or on which it is in the kernel
    int32_t stream = -1;  // in which it ran last
    uint8_t base = 0;
    uint8_t follows_gap = 0;
    uint8_t callers_unknown = 0;
    uint8_t is_threads_own = 0;
    uint32_t frame_count = 0;  // body_of() sets it
  };

  int32_t pid = -1;
  int32_t tid = -1;
  State state;
  std::vector<Frame> frames;  // outermost first
};

// A record's body, up to its sample_id trailer.
Payload body_of(const WindowNote& note);
Payload body_of(const StackNote& note);

bool is_window_note(const Record& record);
// Throws Error if it is too short.
WindowNote read_window_note(const Record& record);
bool is_stack_note(const Record& record);
// Throws Error if it is too short for its frames.
StackNote read_stack_note(const Record& record);

}  // namespace branchline::perfdata
