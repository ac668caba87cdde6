#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/warnings.h"
#include "perfdata/clock_reading.h"
#include "perfdata/writer.h"
#include "record/event_set.h"
#include "record/existing.h"
#include "record/mapped_files.h"
#include "record/trace_losses.h"

namespace branchline::record {

struct Totals {
  uint64_t samples = 0;
  uint64_t lost_records = 0;
  uint64_t trace_bytes = 0;
  TraceLosses trace_losses;
  uint64_t snapshots = 0;
  uint64_t file_size = 0;
  bool traced = false;
};

// The recording as it is written: the header, what existed before, and what the rings hold.
class Output {
 public:
  // Writes the header. `threads` are those that the events were opened on.
  Output(const Plan& plan, const EventSet& events, const std::vector<int32_t>& threads);

  void write_kernel(Warnings& warnings);
  void write_process(int32_t process);
  void write_name(int32_t process, int32_t thread, std::string_view name);

  void write_records(const RingSpan& records);
  void write_trace(size_t buffer, RingSpan trace);
  // For each round. Once a JIT compiler has mapped its dump, this ties its clock to ours.
  void write_clocks();

  perfdata::Writer& writer() { return writer_; }
  const Totals& totals() const { return totals_; }
  void finish(Warnings& warnings);

 private:
  struct KnownFile {
    std::string build_id;    // as bytes
    uint16_t mode;           // PERF_RECORD_MISC_USER or PERF_RECORD_MISC_KERNEL
    bool is_needed = false;  // a map has no ID but this one
  };

  void write_made_up(perfdata::RecordType type, uint16_t misc, perfdata::Payload body);
  void write_map(int32_t process, const CodeMap& map, uint16_t mode);
  void write_last_losses();
  bool rely_on_header(const std::string& path, const std::string& build_id);
  void mention(const std::string& path, const std::string& build_id);
  void note_loss(perfdata::RecordHeader header, Bytes record);
  std::string note_map(perfdata::RecordHeader header, Bytes record);

  const Plan& plan_;
  const EventSet& events_;
  perfdata::Writer writer_;
  Totals totals_;
  bool ids_in_maps_ = false;                // whether the kernel puts them there
  bool ids_in_header_ = false;              // whether a map lacks one
  std::map<std::string, KnownFile> files_;  // the header's table
  MappedFiles mapped_;
  bool has_jit_dump_ = false;
  std::optional<perfdata::ClockReading> unwritten_clocks_;  // the last before a dump was seen
  std::vector<uint8_t> spare_;
};

}  // namespace branchline::record
