#include "query/calls/index_builder.h"

#include <algorithm>

#include "index/packing.h"

namespace branchline::query::calls {
namespace {

// More would make the index slower to load than they make a window quicker to reach.
constexpr uint64_t kMostCheckpoints = 4096;
constexpr uint64_t kLeastSpacing = 64 << 10;
constexpr uint64_t kLeastForStream = 1 << 10;
// After each checkpoint comes so many times its size in trace, however many stacks there are.
constexpr uint64_t kTraceForByte = 64;

// A long call takes about six bytes.
constexpr uint64_t kTraceForLongCall = 1024;
constexpr uint64_t kMostLongCalls = 400'000;

uint64_t trace_bytes(const Session& session) {
  uint64_t bytes = 0;
  for (const trace::Stream& stream : session.source().trace()->streams) bytes += stream.size();
  return bytes;
}

uint64_t spacing_for(const Session& session) {
  if (const size_t chunk_size = session.options().chunk_size) return 4 * chunk_size;
  return std::max({trace_bytes(session) / kMostCheckpoints, kLeastSpacing,
                   session.source().trace()->streams.size() * kLeastForStream});
}

}  // namespace

IndexBuilder::IndexBuilder(const Session& session, Functions& functions)
    : numbers_(index_.functions, session.source().history(), functions),
      long_calls_({.most = std::clamp<uint64_t>(trace_bytes(session) / kTraceForLongCall, 256,
                                                kMostLongCalls)}),
      spacing_(spacing_for(session)),
      keeps_every_cut_(session.options().chunk_size != 0) {}

void IndexBuilder::note_entered(Tracker& tracker) {
  std::vector<uint32_t> numbers;
  for (const Function* function : tracker.take_entered()) {
    numbers.push_back(numbers_.number_of(function));
  }
  index_.entered.emplace_back(std::move(numbers));
}

void IndexBuilder::take_cut(const engine::Cut& cut, Tracker& tracker,
                            const std::vector<StreamProgress>& progress) {
  if (cuts_to_pass_ != 0) {
    --cuts_to_pass_;
    return;
  }
  if (!tracker.can_save()) return;
  note_entered(tracker);
  index::Checkpoint& checkpoint = index_.checkpoints.emplace_back(cut);
  checkpoint.state = index::pack(progress);
  tracker.save(checkpoint, numbers_);
  const uint64_t size = checkpoint.size() + index_.entered.back().size();
  if (!keeps_every_cut_ || index_.checkpoints.size() > kMostCheckpoints) {
    cuts_to_pass_ = size * kTraceForByte / spacing_;
  }
}

index::Index IndexBuilder::finish(Tracker& tracker, const Rules& rules, const Hindsight& hindsight,
                                  const engine::Gaps& gaps) {
  note_entered(tracker);
  index::Packer packer(&numbers_);
  packer(rules, hindsight);
  index_.hindsight = packer.take();
  index_.long_calls = long_calls_.pack(numbers_);
  index_.is_reordered = tracker.has_held_a_thread();
  index_.gaps = gaps;
  return std::move(index_);
}

}  // namespace branchline::query::calls
