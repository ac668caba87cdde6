#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

#include "perfdata/event.h"
#include "perfdata/record.h"

namespace branchline::perfdata {

// A recording's events, and which of them a record belongs to.
class EventTable {
 public:
  void add(Event event);
  void set_name(size_t index, std::string_view name) { events_[index].name = name; }

  const std::vector<Event>& all() const { return events_; }
  const Event* with_id(uint64_t id) const;

  // The event whose attr lays out a kernel record, whose body may still be `swapped`.
  // Null for a sample that belongs to none.
  const Event* of(const Record& record, bool swapped = false) const {
    return events_.size() == 1 ? events_.data() : find(record, swapped);
  }

 private:
  const Event* find(const Record& record, bool swapped) const;

  std::vector<Event> events_;
  std::unordered_map<uint64_t, size_t> index_by_id_;
  // Some of those, by the low bits. IDs mostly come in a row, and the map's search divides.
  std::array<std::pair<uint64_t, size_t>, 256> near_ids_{};
};

}  // namespace branchline::perfdata
