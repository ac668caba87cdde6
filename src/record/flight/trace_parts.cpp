// Chooses a part of a TraceLog, and writes it.

#include <algorithm>
#include <cstring>

#include "perfdata/records.h"
#include "perfdata/sample_layout.h"
#include "record/flight/trace_log.h"

namespace branchline::record {
namespace {

using perfdata::RecordType;

uint64_t less(uint64_t value, uint64_t amount) { return value - std::min(value, amount); }

bool is_aux(const RecordList::Entry& entry) { return entry.type == RecordType::kAux; }

}  // namespace

// The records that go into a file, in order of time.
class TraceLog::Selection {
 public:
  Selection(const Part& part, bool per_cpu)
      : part_(part), is_unbroken_(!per_cpu && part.records_after == 0) {}

  void add(const RecordList& list, const Entry& entry, uint64_t trace_start = 0) {
    if (entry.sequence <= part_.records_after || entry.sequence > part_.to.sequence) return;
    chosen_.push_back({&entry, list.record(entry), trace_start});
  }

  void write(perfdata::Writer& writer, const std::set<uint64_t>& holes) {
    std::ranges::sort(chosen_, {}, [](const Chosen& one) { return one.entry->key(); });
    std::vector<uint8_t> bytes;
    for (const auto& [entry, record, trace_start] : chosen_) {
      bytes.insert(bytes.end(), record.bytes.begin(), record.bytes.end());
      if (!is_aux(*entry)) continue;
      // It must not speak of trace that is not in the file.
      perfdata::Aux aux = perfdata::read_aux(record);
      const uint64_t missing = less(aux.size, less(entry->progress, trace_start));
      aux.size -= missing;
      if (!aux.overwrites()) {
        aux.offset += missing;
      } else if (is_unbroken_) {
        aux = {entry->progress - aux.size, aux.size,
               aux.flags & ~uint64_t{PERF_AUX_FLAG_OVERWRITE}};
      }
      if (holes.contains(entry->sequence)) aux.flags |= PERF_AUX_FLAG_TRUNCATED;
      std::memcpy(&bytes[bytes.size() - record.bytes.size() + sizeof(perfdata::RecordHeader)], &aux,
                  sizeof aux);
    }
    writer.write_records(bytes);
  }

 private:
  struct Chosen {
    const Entry* entry;
    perfdata::Record record;
    uint64_t trace_start;
  };

  const Part& part_;
  bool is_unbroken_;  // whether each thread's trace is one piece, which readers should not doubt
  std::vector<Chosen> chosen_;
};

// Trace that is ahead of its AUX record may be ahead of the other records too.
TraceLog::Cut TraceLog::now() const {
  Cut cut{.sequence = sequence_};
  for (const auto& [key, ring] : rings_) cut.offsets[key] = std::min(ring.end(), ring.progress);
  return cut;
}

// A branch's time is an estimate, and may lie before that of the AUX record ahead of it. So the cut
// is made a little further on.
TraceLog::Cut TraceLog::cut_after(uint64_t time, const Cut& limit) const {
  Cut cut = limit;
  for (auto& [key, offset] : cut.offsets) {
    const auto ring = rings_.find(key);
    if (ring == rings_.end() || !layout_.is_in_order) continue;
    std::optional<uint64_t> least;
    for (const Entry& entry : ring->second.records.entries()) {
      if (entry.progress >= offset) break;
      if (!is_aux(entry) || entry.order < time) continue;
      if (!least) least = entry.progress + layout_.sync_distance;
      if (entry.progress < *least) continue;
      offset = entry.progress;
      cut.time = std::min(cut.time, entry.order);
    }
  }
  return cut;
}

TraceLog::Offsets TraceLog::sync_before(uint64_t time) const {
  Offsets offsets;
  for (const auto& [key, ring] : rings_) {
    for (const Entry& entry : ring.records.entries()) {
      if (is_aux(entry) && entry.order < time) offsets[key] = entry.progress;
    }
  }
  return sync_before(std::move(offsets));
}

TraceLog::Offsets TraceLog::sync_before(Offsets offsets) const {
  for (auto& [key, offset] : offsets) offset = less(offset, layout_.sync_distance);
  return offsets;
}

TraceLog::Times TraceLog::lost_before(const Offsets& from) const {
  Times lost = lost_;
  for (const auto& [key, ring] : rings_) {
    const uint64_t start = offset_in(from, key);
    for (const Entry& entry : ring.records.entries()) {
      if (entry.progress > start) break;
      if (is_aux(entry)) lost[entry.tid] = std::max(lost[entry.tid], entry.order);
    }
  }
  return lost;
}

// A quiet CPU's ring still has a thread's old trace when a busy one has lost what came next. A
// decoder might join the two ends of that hole, and see one long call. So the old trace goes too,
// but for the way to a sync point.
TraceLog::Offsets TraceLog::window_before(const Cut& cut, const Offsets& needed) const {
  Offsets from;
  for (const auto& [key, end] : cut.offsets) from[key] = less(end, layout_.size);
  for (bool has_moved = can_have_holes(); has_moved;) {
    has_moved = false;
    Times lost = lost_before(from);
    for (const auto& [key, ring] : rings_) {
      for (const Entry& entry : ring.records.entries()) {
        if (!is_aux(entry) || entry.sequence <= ring.uncertain_until) continue;
        const uint64_t start =
            std::min(less(entry.progress, layout_.sync_distance), offset_in(needed, key));
        if (entry.order >= lost[entry.tid] || start <= from[key]) continue;
        from[key] = start;
        has_moved = true;
      }
    }
  }
  return from;
}

// Returns the sequence numbers of the AUX records after which a thread may have run in another
// ring, before that one's first sync point.
std::set<uint64_t> TraceLog::find_holes(const Part& part) const {
  std::set<uint64_t> holes;
  if (!part.flags_holes || !can_have_holes()) return holes;
  std::map<int32_t, Times> doubtful;  // by ring
  for (const auto& [key, ring] : rings_) {
    const uint64_t start = start_for(ring, offset_in(part.from, key));
    uint64_t progress = ring.floor;
    for (const Entry& entry : ring.records.entries()) {
      if (start == 0 || progress >= start + layout_.sync_distance) break;
      if (is_aux(entry)) doubtful[key][entry.tid] = entry.order;
      progress = entry.progress;
    }
  }
  for (const auto& [key, ring] : rings_) {
    Times lost = lost_;
    for (const auto& [other, times] : doubtful) {
      if (other == key) continue;
      for (const auto& [tid, time] : times) lost[tid] = std::max(lost[tid], time);
    }
    for (const Entry& entry : ring.records.entries()) {
      if (is_aux(entry) && entry.order < lost[entry.tid]) holes.insert(entry.sequence);
    }
  }
  return holes;
}

uint64_t TraceLog::dropped_since(const Offsets& offsets) const {
  uint64_t dropped = 0;
  for (const auto& [key, ring] : rings_) dropped += less(ring.start(), offset_in(offsets, key));
  return dropped;
}

bool TraceLog::lacks(int32_t tid, uint64_t time, const Offsets& from) const {
  return lost_before(from)[tid] > time;
}

uint64_t TraceLog::start_for(const Ring& ring, uint64_t offset) const {
  offset = std::max(offset, ring.start());
  for (const Piece& piece : ring.pieces) {
    if (offset >= piece.end()) continue;
    if (layout_.unit == 0) return piece.offset;
    const uint64_t beyond = (offset - piece.offset) % layout_.unit;
    return beyond == 0 ? offset : std::min(offset + layout_.unit - beyond, piece.end());
  }
  return ring.end();
}

uint64_t TraceLog::write(perfdata::Writer& writer, const Part& part) const {
  Selection selection(part, layout_.per_cpu);
  uint64_t written = 0;
  std::optional<uint64_t> oldest;
  std::vector<uint8_t> trace;
  for (const auto& [key, ring] : rings_) {
    const uint64_t start = start_for(ring, offset_in(part.from, key));
    const uint64_t end = std::min(offset_in(part.to.offsets, key), ring.end());
    if (start >= end) continue;
    trace.clear();
    for (const Piece& piece : ring.pieces) {
      const auto place = [&](uint64_t offset) {
        return piece.bytes.data() + (std::clamp(offset, piece.offset, piece.end()) - piece.offset);
      };
      trace.insert(trace.end(), place(start), place(end));
    }
    perfdata::Auxtrace place = ring.place;
    place.offset = start;
    writer.write_auxtrace(place, trace);
    written += trace.size();

    const auto entries = ring.records.entries();
    size_t first = 0;
    uint64_t since = ring.since;
    for (size_t index = 0; index < entries.size() && entries[index].progress <= start; ++index) {
      if (!is_aux(entries[index]) || entries[index].progress == 0) continue;
      first = index + 1;
      since = entries[index].order;
    }
    oldest = std::min(oldest.value_or(since), since);
    for (size_t index = first; index-- > 0;) {
      if (!names_runner(entries[index].type) || is_foreign(ring, entries[index])) continue;
      selection.add(ring.records, entries[index]);
      break;
    }
    for (const Entry& entry : entries.subspan(first)) {
      if (entry.progress > end) break;
      if (!is_foreign(ring, entry)) selection.add(ring.records, entry, start);
    }
  }

  for (const auto& [key, ring] : rings_) {
    if (ring.has_trace()) continue;
    for (const Entry& entry : ring.records.entries()) {
      const bool is_in_time = entry.order >= oldest.value_or(0) && entry.order <= part.to.time;
      if (is_in_time && !is_foreign(ring, entry)) selection.add(ring.records, entry);
    }
  }
  // An exit would seem to end the calls that are cut off.
  for (const Entry& entry : tasks_.records().entries()) {
    const bool is_past_cut = entry.type == RecordType::kExit && entry.order > part.to.time;
    if (!is_past_cut) selection.add(tasks_.records(), entry);
  }
  selection.write(writer, find_holes(part));
  return written;
}

// With an ID of 0 it belongs to the first event, and with a time of 0 it comes first.
void TraceLog::write(perfdata::Writer& writer, const perfdata::Trigger& trigger) const {
  perfdata::Payload body = perfdata::body_of(trigger);
  body.add_bytes(std::vector<uint8_t>(perfdata::trailer_size(layout_.events.all().front())));
  writer.write(RecordType::kRead, 0, body);
}

}  // namespace branchline::record
