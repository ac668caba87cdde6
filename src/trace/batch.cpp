#include "trace/batch.h"

namespace branchline::trace {

std::string_view error_text(ErrorCode code) {
  switch (code) {
    case ErrorCode::kBadPacket: return "Bad packet";
    case ErrorCode::kNoInstruction: return "Failed to get instruction";
    case ErrorCode::kMismatch: return "Trace doesn't match instruction";
    case ErrorCode::kOverflow: return "Overflow packet";
    case ErrorCode::kLostData:
    case ErrorCode::kLostBranches: return "Lost trace data";
    case ErrorCode::kEndlessLoop: return "Never-ending loop (refer perf config intel-pt.max-loops)";
    case ErrorCode::kBrokenPtwrite: return "Broken emulated ptwrite";
  }
  return {};
}

void Batch::clear() {
  segments.clear();
  skips.clear();
  endless_loops.clear();
  events.clear();
  operations.clear();
  paths.clear();
  hits.clear();
  has_errors = false;
  tuned_bytes = 0;
  steps_.clear();
}

}  // namespace branchline::trace
