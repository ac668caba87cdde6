#include "perfdata/event_table.h"

#include <bit>

#include "base/fields.h"

namespace branchline::perfdata {
namespace {

// Which word of the record holds the id, counting the header as 0; or 0 if none does.
// All events of a recording agree on this, so any one's attr will do.
size_t id_position(const Record& record, const Event& event) {
  if (!event.has(PERF_SAMPLE_ID | PERF_SAMPLE_IDENTIFIER)) return 0;
  const auto words_beside_id = [&](uint64_t fields) -> size_t {
    return event.has(PERF_SAMPLE_IDENTIFIER) ? 0 : std::popcount(event.attr.sample_type & fields);
  };
  const size_t words = record.bytes.size() / 8;
  if (record.type == RecordType::kSample) {
    const size_t position =
        1 + words_beside_id(PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR);
    return position < words ? position : 0;
  }
  const size_t from_end = 1 + words_beside_id(PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU);
  return event.attr.sample_id_all && from_end < words ? words - from_end : 0;
}

}  // namespace

void EventTable::add(Event event) {
  event.index = events_.size();
  for (const uint64_t id : event.ids) {
    index_by_id_[id] = event.index;
    near_ids_[id % near_ids_.size()] = {id, event.index};
  }
  events_.push_back(std::move(event));
}

const Event* EventTable::with_id(uint64_t id) const {
  const auto [near_id, index] = near_ids_[id % near_ids_.size()];
  if (near_id == id && id != 0) return &events_[index];
  const auto found = index_by_id_.find(id);
  return found == index_by_id_.end() ? nullptr : &events_[found->second];
}

const Event* EventTable::find(const Record& record, bool swapped) const {
  if (events_.empty()) return nullptr;
  const Event* first = events_.data();
  const size_t position = id_position(record, *first);
  if (position == 0) return first;
  const auto id = load<uint64_t>(&record.bytes[position * 8]);
  if (id == 0) return first;  // made up by the recorder
  const Event* event = with_id(swapped ? byte_swap(id) : id);
  return event != nullptr || record.type == RecordType::kSample ? event : first;
}

}  // namespace branchline::perfdata
