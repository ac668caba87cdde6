#include "perfdata/inflow.h"

#include <algorithm>

#include "perfdata/format.h"

namespace branchline::perfdata {
namespace {

using namespace std::chrono_literals;

constexpr auto kFirstWait = 300ms;
constexpr auto kWait = 50ms;
constexpr auto kPause = 200ms;
constexpr auto kLongWait = 2s;
constexpr uint64_t kMostAtOnce = 32 << 20;  // keeps each stage well under a second

}  // namespace

Inflow::Inflow(InputFile& input) : input_(input), scanned_(kPipeHeaderSize) {
  input_.grow(kFirstWait);
  while (input_.is_growing() && input_.bytes().size() < kPipeHeaderSize) input_.grow(kWait);
  if (!input_.is_growing() || !is_in_pipe_format()) take_all();
  while (open_ && end_ == 0) take_more();
}

bool Inflow::is_in_pipe_format() const {
  const uint8_t* start = input_.bytes().data();
  return load<uint64_t>(start) == kMagic && load<uint64_t>(start + 8) == kPipeHeaderSize;
}

void Inflow::take_all() {
  input_.grow_to_end();
  end_ = sealed_ = input_.bytes().size();
  open_ = behind_ = false;
}

void Inflow::take_more() {
  const bool has_backlog = input_.bytes().size() - scanned_ > kMostAtOnce;
  const auto quiet_for = input_.grow(has_backlog ? 0ms : kWait);
  if (take_rounds()) {
    behind_ = end_ < input_.size_ago(kLongWait) && input_.is_growing();
    if (round_ends_.size() > 2) sealed_ = std::max(sealed_, round_ends_[round_ends_.size() - 3]);
  } else if (damaged_ || !input_.is_growing()) {
    take_all();
  } else if (quiet_for > kPause && sealed_ < end_) {
    behind_ = false;
    sealed_ = end_;
    pauses_.insert(end_);
  }
}

bool Inflow::take_rounds() {
  const Bytes bytes = input_.bytes();
  const uint64_t before = end_;
  const uint64_t scan_start = scanned_;
  while (end_ - before < kMostAtOnce && bytes.size() - scanned_ >= sizeof(RecordHeader)) {
    const Bytes rest = bytes.subspan(scanned_);
    const auto header = load<RecordHeader>(rest.data());
    const size_t length_size = header.type == RecordType::kAuxtrace      ? sizeof(uint64_t)
                               : header.type == RecordType::kTracingData ? sizeof(uint32_t)
                                                                         : 0;
    damaged_ = header.size < sizeof header + length_size;  // a cursor will say so
    if (damaged_ || header.size > rest.size()) break;
    uint64_t payload = 0;
    if (length_size == sizeof(uint64_t)) payload = load<uint64_t>(&rest[sizeof header]);
    if (length_size == sizeof(uint32_t)) payload = load<uint32_t>(&rest[sizeof header]);
    if (payload > rest.size() - header.size) break;
    scanned_ += header.size + payload;
    if (header.type == RecordType::kFinishedRound) round_ends_.push_back(end_ = scanned_);
  }
  input_.release(bytes.first(scanned_).subspan(scan_start));
  return end_ != before;
}

void Inflow::discard_before(const uint8_t* trace, uint64_t record) const {
  // A sorter holds records for two rounds, and a snapshot is compared with the one before.
  constexpr size_t kRoundsKept = 4;
  constexpr uint64_t kMargin = 256 << 20;
  uint64_t needed = std::min(record, sealed_);
  const Bytes bytes = input_.bytes();
  if (trace >= bytes.data() && trace < bytes.data() + needed) needed = trace - bytes.data();
  const uint64_t start = round_ends_.front();  // the first round describes the recording
  while (round_ends_.size() > kRoundsKept && round_ends_[kRoundsKept] + kMargin <= needed) {
    round_ends_.pop_front();
  }
  input_.discard(start, round_ends_.front());
}

}  // namespace branchline::perfdata
