#pragma once

// Where each CPU's switch records lie in a recording, so that none has to be sorted or kept.
//
// The file is scanned in slices, a little ahead of the cursor that it serves. A worker guesses
// where a record starts in its slice, and its findings count if the records before lead there.

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/task_pool.h"
#include "perfdata/page_tracker.h"
#include "perfdata/record_stream.h"
#include "perfdata/switch_scan.h"

namespace branchline::input {

class SwitchIndex final : public perfdata::Skimmer {
 public:
  struct Cpu {
    std::deque<perfdata::SwitchExtent> extents;
    uint64_t last_time = 0;
    bool is_ordered = true;  // as a kernel writes them
  };

  SwitchIndex(const perfdata::Recording& recording, perfdata::SwitchScanner scanner, unsigned jobs);

  uint64_t pass(uint64_t offset) override;
  // Once the cursor has reached the end.
  void finish();

  bool has(const perfdata::Record& record) const { return scanner_.notes(record); }
  const std::map<int32_t, Cpu>& cpus() const { return cpus_; }
  // Null if it has no records.
  const Cpu* find(int32_t cpu) const;
  // Safe to call from any thread.
  std::vector<perfdata::ThreadRecord> read(const perfdata::SwitchExtent& extent, int32_t cpu) const;

 private:
  using Findings = perfdata::SwitchScanner::Findings;

  struct Slice {
    uint64_t end;
    TaskPool::Handle task;
    std::optional<Findings> findings;
  };

  void scan_ahead(uint64_t offset);
  Findings findings_from(uint64_t offset);
  void note_extents();

  const perfdata::Recording& recording_;
  const perfdata::SwitchScanner scanner_;
  std::map<int32_t, Cpu> cpus_;

  Findings current_;
  size_t next_routine_ = 0;
  uint64_t released_ = 0;  // the pages before this offset have been given back
  std::deque<Slice> slices_;
  std::unique_ptr<TaskPool> pool_;  // its workers stop before their slices go

  mutable std::mutex pages_mutex_;
  mutable perfdata::PageTracker pages_;  // that read() has touched
};

}  // namespace branchline::input
