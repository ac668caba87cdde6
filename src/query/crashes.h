#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "query/final_stack.h"
#include "query/session.h"

namespace branchline::query {

// A process that a signal has ended.
struct Crash {
  struct Line {
    uint32_t number;
    std::string text;  // printable
  };

  int32_t pid;
  std::string_view comm;
  int signal = 0;            // 0 if unknown
  bool is_inferred = false;  // from the way in which its trace ends

  // The rest is of the thread that caused it, and empty if none is known to have.
  const calls::Thread* thread = nullptr;
  bool is_thread_inferred = false;
  uint64_t address = 0;
  FinalFrame place = {};
  // The innermost frame whose source is at hand, and the lines around its own.
  std::optional<FinalFrame> source_frame;
  std::vector<Line> source;
  bool is_source_newer = false;  // than the recording
};

// `threads` are as they were when they stopped. Crashes with a thread come first.
std::vector<Crash> find_crashes(Session& session, calls::Functions& functions,
                                std::span<const calls::Thread* const> threads);

}  // namespace branchline::query
