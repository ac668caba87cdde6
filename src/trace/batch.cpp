#include "trace/batch.h"

#include <algorithm>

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
  events.clear();
  operations.clear();
  has_errors = false;
  size_ = 0;
}

void Batch::grow(size_t count) {
  capacity_ = std::max(size_ + count, 2 * capacity_);
  auto larger = std::make_unique_for_overwrite<Step[]>(capacity_);
  std::copy_n(storage_.get(), size_, larger.get());
  storage_ = std::move(larger);
}

}  // namespace branchline::trace
