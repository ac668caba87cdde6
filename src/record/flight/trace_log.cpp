// What goes into a TraceLog, and what leaves it. trace_parts.cpp has what is taken from it.

#include "record/flight/trace_log.h"

#include <algorithm>
#include <utility>

#include "perfdata/marks.h"
#include "perfdata/records.h"
#include "perfdata/sample_layout.h"
#include "perfdata/thread_note.h"

namespace branchline::record {
namespace {

using perfdata::RecordType;

constexpr size_t kSmallPiece = 64 << 10;

bool is_snapshot_request(const perfdata::Record& record) {
  return record.type == RecordType::kComm &&
         perfdata::read_comm(record).name == perfdata::marks::kSnapshotName;
}

}  // namespace

TraceLog::TraceLog(Layout layout)
    : layout_(std::move(layout)),
      has_times_(std::ranges::all_of(layout_.events.all(), [](const perfdata::Event& event) {
        return event.has(PERF_SAMPLE_TIME);
      })) {}

void TraceLog::add_records(Bytes records) {
  added_ += records.size();
  for_each_record(records, [this](const perfdata::Record& record) { add(record); });
}

void TraceLog::add(const perfdata::Record& record) {
  const perfdata::Event* event = layout_.events.of(record);
  if (event == nullptr || is_snapshot_request(record)) return;
  const perfdata::Sample sample = perfdata::parse_sample(record, *event);
  const int32_t key = layout_.per_cpu ? sample.cpu : sample.tid;
  ++sequence_;
  Entry entry{.order = has_times_ ? sample.time : sequence_,
              .sequence = sequence_,
              .progress = static_cast<uint64_t>(sample.cpu),  // which tells trace IDs apart
              .pid = sample.pid,
              .tid = sample.tid,
              .type = record.type};
  if (TaskLog::takes(record.type) && !perfdata::is_thread_note(record)) {
    tasks_.add(entry, record);
    const bool ends_ring = record.type == RecordType::kExit && !layout_.per_cpu;
    if (ends_ring) rings_[key].ended = added_;
    return;
  }
  Ring& ring = rings_[key];
  if (ring.since == 0) ring.since = entry.order;
  if (record.type == RecordType::kAux) ring.progress = progress_after(ring, record);
  entry.progress = ring.progress;
  ring.records.add(entry, record.bytes);
}

// Where the hardware overwrites, the offset is the end. Intel PT's is only a place in the ring, so
// whole laps may be missing from the result.
uint64_t TraceLog::progress_after(const Ring& ring, const perfdata::Record& record) const {
  const perfdata::Aux aux = perfdata::read_aux(record);
  if (!aux.overwrites()) return aux.end();
  const uint64_t size = layout_.overwritten_size;
  return aux.offset >= size ? aux.offset
                            : ring.progress + ((aux.offset - ring.progress) & (size - 1));
}

// A snapshot ends where the last AUX record does, and either may know of more laps.
void TraceLog::place_snapshot(Ring& ring, Piece& piece) const {
  const uint64_t size = layout_.overwritten_size;
  piece.offset += ring.unseen_laps;
  if (piece.end() < ring.progress) {
    const uint64_t laps = (ring.progress - piece.end()) / size * size;
    ring.unseen_laps += laps;
    piece.offset += laps;
  } else if (const uint64_t more = piece.end() - ring.progress; more != 0) {
    for (Entry& entry : ring.records.entries()) entry.progress += more;
    if (ring.floor != 0) ring.floor += more;
    ring.progress += more;
    ring.uncertain_until = sequence_;
  }
}

void TraceLog::add_trace(const perfdata::Auxtrace& place, Bytes trace, Bytes more_trace) {
  const int32_t key = layout_.per_cpu ? place.cpu : place.tid;
  Ring& ring = rings_[key];
  // A new thread may have got the tid of an old one.
  if (!ring.pieces.empty() && ring.place.index != place.index) {
    ring.ended.reset();
    ring.floor = 0;
    ring.records.keep_if([&](size_t index) { return index + 1 == ring.records.entries().size(); });
  }
  ring.place = place;
  Piece piece{place.offset, {}};
  piece.bytes.reserve(trace.size() + more_trace.size());
  for (const Bytes part : {trace, more_trace}) {
    piece.bytes.insert(piece.bytes.end(), part.begin(), part.end());
  }
  added_ += piece.bytes.size();
  if (layout_.overwritten_size != 0) place_snapshot(ring, piece);
  if (piece.offset != ring.end()) ring.pieces.clear();
  if (layout_.unit != 0 && !ring.pieces.empty() &&
      ring.pieces.back().bytes.size() + piece.bytes.size() <= kSmallPiece) {
    std::vector<uint8_t>& last = ring.pieces.back().bytes;
    last.insert(last.end(), piece.bytes.begin(), piece.bytes.end());
  } else {
    ring.pieces.push_back(std::move(piece));
  }
}

// Switches are recorded for whole CPUs, also between threads that are not traced.
bool TraceLog::is_foreign(const Ring& ring, const Entry& entry) const {
  return entry.type == RecordType::kSwitchCpuWide && !tasks_.knows(entry.tid) &&
         !tasks_.knows(perfdata::read_switch(ring.records.record(entry)).other_tid);
}

uint64_t TraceLog::most_held() const {
  constexpr uint64_t kLeast = 8 << 20;
  return std::max(4 * layout_.size, kLeast);
}

// Keeps the trace from `offset` on. A ring that has none keeps its records from `time` on.
void TraceLog::drop_old(Ring& ring, uint64_t offset, uint64_t time) {
  constexpr uint64_t kLeastRoom = 1 << 20;
  while (ring.pieces.size() > 1 && ring.pieces.front().end() <= offset) ring.pieces.pop_front();
  ring.records.keep_if([&](size_t index) {
    const Entry& entry = ring.records.entries()[index];
    return entry.sequence > tidied_sequence_ || !is_foreign(ring, entry);
  });

  const auto entries = ring.records.entries();
  size_t first = 0;
  for (size_t index = 0; index < entries.size(); ++index) {
    const Entry& entry = entries[index];
    const bool is_aux = entry.type == RecordType::kAux;
    const bool lacks_room =
        ring.records.size() - entry.offset > std::max(2 * layout_.size, kLeastRoom);
    if (lacks_room ||
        (ring.has_trace() ? is_aux && entry.progress <= offset : entry.order < time)) {
      first = index + 1;
    }
  }
  // The last of them to say who runs still holds.
  size_t runner = first;
  for (size_t index = 0; index < first; ++index) {
    const Entry& entry = entries[index];
    if (names_runner(entry.type)) runner = index;
    if (entry.type == RecordType::kAux) lost_[entry.tid] = std::max(lost_[entry.tid], entry.order);
    ring.floor = std::max(ring.floor, entry.progress);
    ring.since = std::max(ring.since, entry.order);
  }
  if (first != 0) ring.records.keep_if([&](size_t at) { return at >= first || at == runner; });
}

// The ring of a thread that has ended goes once others have taken as much again.
void TraceLog::drop_ended(const Offsets* held) {
  std::erase_if(rings_, [&](const auto& entry) {
    const auto& [key, ring] = entry;
    const bool is_held = held != nullptr && offset_in(*held, key) < ring.end();
    return ring.ended && added_ - *ring.ended > layout_.size + (is_held ? most_held() : 0);
  });
}

void TraceLog::tidy(const Offsets* held) {
  constexpr uint64_t kLeastStep = 64 << 10;
  if (added_ < next_tidying_) return;
  drop_ended(held);
  std::optional<uint64_t> oldest;
  for (auto& [key, ring] : rings_) {
    if (!ring.has_trace()) continue;
    uint64_t end = std::max(ring.end(), ring.progress);
    if (held != nullptr) end -= std::min(end - std::min(end, offset_in(*held, key)), most_held());
    drop_old(ring, end - std::min(end, layout_.size), 0);
    oldest = std::min(oldest.value_or(ring.since), ring.since);
  }

  TaskLog::Needs needs{.settled = tidied_sequence_};
  uint64_t kept = 0;
  for (auto& [key, ring] : rings_) {
    if (!ring.has_trace()) drop_old(ring, 0, oldest.value_or(0));
    uint64_t latest = ring.since;
    for (const Entry& entry : ring.records.entries()) {
      uint64_t& earliest = needs.threads.try_emplace(entry.tid, entry.order).first->second;
      earliest = std::min(earliest, entry.order);
      latest = std::max(latest, entry.order);
    }
    needs.spans.emplace_back(ring.since, latest);
    kept += ring.records.size();
  }
  tasks_.prune(needs);
  std::erase_if(lost_, [&](const auto& entry) { return !tasks_.knows(entry.first); });
  tidied_sequence_ = sequence_;
  // So that the work for each byte is constant.
  kept += tasks_.records().size();
  next_tidying_ = added_ + std::max({layout_.size / 8, kept / 4, kLeastStep});
}

}  // namespace branchline::record
