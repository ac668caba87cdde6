#include "perfdata/cursor.h"

#include <algorithm>

#include "base/prefetch.h"
#include "perfdata/sample_layout.h"

namespace branchline::perfdata {
namespace {

// The files of a directory take turns of this size. It decides ties as perf does.
constexpr uint64_t kTurnSize = 2 << 20;

// Sorted records come from all over a round, which has a ring buffer's worth for each CPU.
constexpr size_t kWindowsOfOneRound = 32;

}  // namespace

FileCursor::FileCursor(const Recording& recording, Skimmer* skimmer)
    : recording_(recording), pages_(recording) {
  streams_.reserve(recording.parts().size());
  for (const Recording::Part& part : recording.parts()) {
    unfinished_.push_back(
        &streams_.emplace_back(recording, part, pages_, RecordStream::Scope::kAll, skimmer));
  }
  turn_end_ = streams_.front().offset() + kTurnSize;
}

const Record* FileCursor::next() {
  while (!unfinished_.empty()) {
    RecordStream& stream = *unfinished_[current_];
    if (stream.offset() >= turn_end_) {
      ++current_;
    } else if (const Record* record = stream.next()) {
      return record;
    } else if (recording_.inflow() != nullptr) {
      break;
    } else {
      unfinished_.erase(unfinished_.begin() + current_);
      if (unfinished_.empty()) break;
    }
    current_ %= unfinished_.size();
    turn_end_ = unfinished_[current_]->offset() + kTurnSize;
  }
  return nullptr;
}

std::optional<uint64_t> FileCursor::offset() const {
  if (streams_.size() != 1 || !streams_[0].can_seek()) return std::nullopt;
  return streams_[0].offset();
}

void FileCursor::seek(uint64_t offset) {
  streams_[0].seek(offset);
  turn_end_ = offset + kTurnSize;
}

OrderedCursor::OrderedCursor(const Recording& recording, Skimmer* skimmer)
    : recording_(recording),
      skimmer_(skimmer),
      file_(recording, skimmer),
      pages_(recording, kWindowsOfOneRound),
      // Sorting samples would part them from sideband that has no time.
      sorts_(recording.is_pipe() || recording.events().front().attr.sample_id_all) {}

const Record* OrderedCursor::next() {
  if (delivered_ < released_) {
    constexpr size_t kEntriesAhead = 8;
    prefetch(queue_[std::min(delivered_ + kEntriesAhead, released_ - 1)].bytes);
    return deliver(queue_[delivered_++]);
  }
  overtaken_ = false;
  if (at_end_) return nullptr;
  if (releasing_) finish_round();
  if (recording_.paused_at(round_end_) && !queue_.empty()) {
    release_until(UINT64_MAX);
    pause_limit_ = std::max(pause_limit_, queue_.back().time);
    releasing_ = true;
    return deliver(queue_[delivered_++]);
  }
  while (const Record* record = file_.next()) {
    round_end_ =
        record->type == RecordType::kFinishedRound ? record->offset + record->bytes.size() : 0;
    if (hold(*record)) continue;
    if (record->type == RecordType::kFinishedRound) end_round();
    return record;
  }
  if (recording_.inflow() != nullptr) return nullptr;
  at_end_ = true;
  release_until(UINT64_MAX);
  return queue_.empty() ? nullptr : deliver(queue_[delivered_++]);
}

std::optional<Bookmark> OrderedCursor::bookmark() const {
  const std::optional<uint64_t> end = file_.offset();
  // A record that came too late for its round could not be told from those that were forgotten.
  if (!end || delivered_ == 0 || queue_.front().time <= forgotten_time_) return std::nullopt;
  return Bookmark{first_held_,    *end,         forgotten_time_, released_,
                  delivered_ - 1, round_limit_, at_end_};
}

void OrderedCursor::go_to(const Bookmark& bookmark) {
  forgotten_time_ = bookmark.after_time;
  file_.seek(bookmark.begin);
  while (file_.offset().value_or(bookmark.end) < bookmark.end) {
    const Record* record = file_.next();
    if (record == nullptr) break;
    hold(*record);
  }
  merge_runs();
  std::erase_if(queue_, [this](const Entry& entry) { return entry.time <= forgotten_time_; });
  first_held_ = bookmark.begin;
  released_ = std::min<size_t>(bookmark.released, queue_.size());
  delivered_ = bookmark.delivered;
  round_limit_ = bookmark.round_limit;
  at_end_ = bookmark.at_end;
  releasing_ = !at_end_;
}

// The records that a skimmer passed count as held, since perf would hold them.
void OrderedCursor::end_round() {
  const uint64_t passed = skimmer_ != nullptr ? skimmer_->latest_time : 0;
  if (queue_.empty() && passed == 0) return;
  release_until(round_limit_);
  if (passed != 0 && passed <= round_limit_) skimmer_->latest_time = 0;
  round_limit_ = std::max(queue_.empty() ? 0 : queue_.back().time, passed);
  releasing_ = true;
}

bool OrderedCursor::hold(const Record& record) {
  if (!sorts_ || !is_kernel_record(record.type)) return false;
  const uint64_t time = parse_time(record, *recording_.event_table().of(record));
  if (time == 0 || time == Sample::kNoTime) return false;
  if (!queue_.empty() && time < queue_.back().time) run_starts_.push_back(queue_.size());
  const uint8_t* bytes = (record.mapped ? record : copies_[0].keep(record)).bytes.data();
  queue_.push_back({time, bytes, record.file, record.offset, record.mapped, time < pause_limit_});
  return true;
}

void OrderedCursor::release_until(uint64_t time) {
  merge_runs();
  released_ = std::partition_point(queue_.begin(), queue_.end(),
                                   [&](const Entry& entry) { return entry.time <= time; }) -
              queue_.begin();
  first_held_ = UINT64_MAX;
  for (const Entry& entry : queue_) first_held_ = std::min<uint64_t>(first_held_, entry.offset);
}

// Forgets the records that the last round released.
void OrderedCursor::finish_round() {
  if (released_ != 0) forgotten_time_ = std::max(forgotten_time_, queue_[released_ - 1].time);
  queue_.erase(queue_.begin(), queue_.begin() + released_);
  delivered_ = released_ = 0;
  pages_.move_on();
  std::swap(copies_[0], copies_[1]);
  copies_[0].clear();
  releasing_ = false;
}

// Each ring buffer arrives sorted, so merging neighbours beats a general sort. It is stable.
void OrderedCursor::merge_runs() {
  const auto earlier = [](const Entry& a, const Entry& b) { return a.time < b.time; };
  while (!run_starts_.empty()) {
    merged_.resize(queue_.size());
    const auto boundary = [&](size_t i) {
      return queue_.begin() + (i < run_starts_.size() ? run_starts_[i] : queue_.size());
    };
    auto start = queue_.begin();
    for (size_t i = 0; start != queue_.end(); i += 2) {
      std::merge(start, boundary(i), boundary(i), boundary(i + 1),
                 merged_.begin() + (start - queue_.begin()), earlier);
      start = boundary(i + 1);
    }
    for (size_t i = 1; i < run_starts_.size(); i += 2) run_starts_[i / 2] = run_starts_[i];
    run_starts_.resize(run_starts_.size() / 2);
    queue_.swap(merged_);
  }
}

const Record* OrderedCursor::deliver(const Entry& entry) {
  const auto header = load<RecordHeader>(entry.bytes);
  record_ = {header.type, header.misc,  entry.mapped != 0, {entry.bytes, header.size},
             {},          entry.offset, entry.file};
  overtaken_ = entry.overtaken != 0;
  if (record_.mapped) pages_.touch(record_.bytes);
  return &record_;
}

}  // namespace branchline::perfdata
