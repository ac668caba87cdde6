#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "base/bytes.h"
#include "record/ring.h"

namespace branchline::record {

// Records in memory, with no allocation for each.
class RecordList {
 public:
  struct Entry {
    uint64_t order;     // its time, or in a recording without times its `sequence`
    uint64_t sequence;  // counts the records as they came
    uint64_t progress;  // the trace that its ring is known to have taken by then, in bytes
    int32_t pid;
    int32_t tid;
    perfdata::RecordType type;
    size_t offset = 0;

    auto key() const { return std::pair(order, sequence); }
  };

  void add(Entry entry, Bytes record) {
    entry.offset = bytes_.size();
    entries_.push_back(entry);
    bytes_.insert(bytes_.end(), record.begin(), record.end());
  }

  std::span<Entry> entries() { return entries_; }
  std::span<const Entry> entries() const { return entries_; }
  size_t size() const { return bytes_.size(); }

  perfdata::Record record(const Entry& entry) const {
    return first_record(Bytes(bytes_).subspan(entry.offset));
  }
  uint8_t* bytes_of(const Entry& entry) { return &bytes_[entry.offset]; }

  // `is_wanted` gets each entry's index.
  void keep_if(auto is_wanted) {
    RecordList kept;
    for (size_t index = 0; index < entries_.size(); ++index) {
      if (is_wanted(index)) kept.add(entries_[index], record(entries_[index]).bytes);
    }
    *this = std::move(kept);
  }

 private:
  std::vector<Entry> entries_;
  std::vector<uint8_t> bytes_;
};

}  // namespace branchline::record
