#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/warnings.h"
#include "perfdata/clock_reading.h"
#include "perfdata/writer.h"
#include "record/copiers.h"
#include "record/event_set.h"
#include "record/existing.h"
#include "record/flight/trace_log.h"
#include "record/mapped_files.h"
#include "record/totals.h"

namespace branchline::record {

// The recording as it is written: the header, what existed before, and what the rings hold.
class Output {
 public:
  // `threads` are those that the events were opened on.
  Output(const Plan& plan, const EventSet& events, const std::vector<int32_t>& threads,
         Warnings& warnings);

  // All that follows goes to a new file, or else to a flight recorder's log.
  void open_file();
  void use_log(TraceLog& log) { log_ = &log; }
  // Null unless a file is open.
  perfdata::Writer* writer() { return writer_.get(); }
  // Finishes the file, if there is one.
  void close();
  // What any file has before and after the records.
  void write_head(perfdata::Writer& writer) const;
  void write_end(perfdata::Writer& writer);

  void write_kernel();
  void write_process(int32_t process);
  void write_name(int32_t process, int32_t thread, std::string_view name);
  void write_death(int32_t process, int signal);

  // For a file that goes on from another: who runs on each CPU, and the IDs of their trace.
  void repeat_ring_states();
  // Those that records have named since the last call.
  std::set<int32_t> take_processes() { return std::exchange(processes_, {}); }

  // These leave large pieces to `copiers`, if given.
  void write_records(size_t buffer, const RingSpan& records, Copiers* copiers);
  void write_trace(size_t buffer, RingSpan trace, Copiers* copiers);
  // For each round. Once a JIT compiler has mapped its dump, this ties its clock to ours.
  void write_clocks();

  const Totals& totals() const { return totals_; }

 private:
  struct KnownFile {
    std::string build_id;    // as bytes
    uint16_t mode;           // PERF_RECORD_MISC_USER or PERF_RECORD_MISC_KERNEL
    bool is_needed = false;  // a map has no ID but this one
  };

  void put_records(size_t buffer, const RingSpan& records, Copiers* copiers);
  void note_state(size_t buffer, perfdata::RecordHeader header, Bytes record);
  void write_made_up(perfdata::RecordType type, uint16_t misc, perfdata::Payload body);
  void write_map(int32_t process, const CodeMap& map, uint16_t mode);
  void write_last_losses();
  bool rely_on_header(const std::string& path, const std::string& build_id);
  void mention(const std::string& path, const std::string& build_id);
  void note_loss(perfdata::RecordHeader header, Bytes record);
  std::string note_map(perfdata::RecordHeader header, Bytes record);

  const Plan& plan_;
  const EventSet& events_;
  const std::vector<int32_t>& threads_;
  Warnings& warnings_;
  std::unique_ptr<perfdata::Writer> writer_;
  TraceLog* log_ = nullptr;
  Totals totals_;
  bool ids_in_maps_ = false;                // whether the kernel puts them there
  bool ids_in_header_ = false;              // whether a map lacks one
  std::map<std::string, KnownFile> files_;  // the header's table
  MappedFiles mapped_;
  bool has_jit_dump_ = false;
  std::optional<perfdata::ClockReading> unwritten_clocks_;  // the last before a dump was seen
  std::set<int32_t> processes_;
  // By buffer, and by whether it is the ID of a trace. Kept only if files are switched.
  std::map<std::pair<size_t, bool>, std::vector<uint8_t>> ring_states_;
  std::vector<uint8_t> spare_;
};

}  // namespace branchline::record
