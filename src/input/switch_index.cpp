#include "input/switch_index.h"

#include <algorithm>
#include <utility>

namespace branchline::input {
namespace {

constexpr uint64_t kSliceSize = InputFile::kFaultSize;
constexpr uint64_t kManyRecords = 16 << 10;  // in bytes
constexpr unsigned kMostScanners = 8;        // more would only wait for memory

uint64_t end_of_slice_at(uint64_t offset) { return (offset / kSliceSize + 1) * kSliceSize; }

}  // namespace

SwitchIndex::SwitchIndex(const perfdata::Recording& recording, perfdata::SwitchScanner scanner,
                         unsigned jobs)
    : recording_(recording),
      scanner_(scanner),
      pool_(std::make_unique<TaskPool>(std::min(jobs, kMostScanners))),
      pages_(recording, pool_->workers()) {}

uint64_t SwitchIndex::pass(uint64_t offset) {
  for (;;) {
    if (offset >= current_.end) {
      current_ = findings_from(offset);
      next_routine_ = 0;
      note_extents();
    }
    if (next_routine_ == current_.routines.size()) return offset;
    const perfdata::SwitchScanner::Routine& routine = current_.routines[next_routine_];
    if (routine.begin != offset) return offset;
    ++next_routine_;
    latest_time = std::max(latest_time, routine.latest_time);
    offset = routine.end;
  }
}

SwitchIndex::Findings SwitchIndex::findings_from(uint64_t offset) {
  const uint64_t end = end_of_slice_at(offset);
  while (!slices_.empty() && slices_.front().end < end) {
    pool_->wait(slices_.front().task);
    slices_.pop_front();
  }
  if (const uint64_t passed = end - kSliceSize; passed > released_) {
    // The cursor has gone back for the records that it held.
    const uint64_t from = released_ - std::min(released_, 2 * kSliceSize);
    recording_.release(scanner_.bytes().subspan(from, passed - from));
    released_ = passed;
  }
  // Where there is mostly trace, the cursor leaps over it sooner than a worker could search it.
  uint64_t routine_bytes = 0;
  for (const auto& routine : current_.routines) routine_bytes += routine.end - routine.begin;
  if (pool_->workers() > 1 && routine_bytes >= kManyRecords) scan_ahead(end);
  if (slices_.empty() || slices_.front().end != end) return scanner_.scan(offset, end);

  pool_->wait(slices_.front().task);
  std::optional<Findings>& guessed = slices_.front().findings;
  if (!guessed || guessed->begin < offset) return scanner_.scan(offset, end);
  if (guessed->begin > offset) return scanner_.scan(offset, guessed->begin);
  return *std::exchange(guessed, std::nullopt);
}

void SwitchIndex::scan_ahead(uint64_t offset) {
  if (!slices_.empty()) offset = slices_.back().end;
  for (; slices_.size() <= pool_->workers() && offset < scanner_.bytes().size();
       offset += kSliceSize) {
    Slice& slice = slices_.emplace_back(Slice{offset + kSliceSize});
    slice.task = pool_->submit([this, &slice](unsigned /*worker*/) {
      const auto start = scanner_.guess_start(slice.end - kSliceSize, slice.end);
      if (start) slice.findings = scanner_.scan(*start, slice.end);
    });
  }
}

void SwitchIndex::note_extents() {
  for (const perfdata::SwitchScanner::Extent& extent : current_.extents) {
    Cpu& cpu = cpus_[extent.cpu];
    if (!extent.is_ordered || extent.first_time < cpu.last_time) cpu.is_ordered = false;
    cpu.last_time = extent.last_time;
    cpu.extents.push_back(extent);
  }
}

void SwitchIndex::finish() {
  pool_.reset();
  slices_.clear();
  current_ = {};
  recording_.release(scanner_.bytes().subspan(released_));
}

const SwitchIndex::Cpu* SwitchIndex::find(int32_t cpu) const {
  const auto found = cpus_.find(cpu);
  return found != cpus_.end() ? &found->second : nullptr;
}

std::vector<perfdata::ThreadRecord> SwitchIndex::read(const perfdata::SwitchExtent& extent,
                                                      int32_t cpu) const {
  constexpr size_t kUsualRecordSize = 48;
  std::vector<perfdata::ThreadRecord> records;
  records.reserve(extent.size / kUsualRecordSize);
  scanner_.read(extent, cpu, records);
  // Only now, since noting one page may release another, which reading would bring back for good.
  const std::lock_guard lock(pages_mutex_);
  pages_.touch(scanner_.bytes().subspan(extent.offset, extent.size));
  return records;
}

}  // namespace branchline::input
