#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "emulate/backlog.h"
#include "emulate/keeper.h"
#include "emulate/processes.h"
#include "emulate/protocol.h"
#include "perfdata/thread_note.h"
#include "perfdata/writer.h"

namespace branchline::emulate {

struct FileSettings {
  std::string path = "perf.data";
  std::vector<uint32_t> cpus = {0, 1, 2, 3};
  bool adds_cpus = false;  // as many as it takes to give each thread its own
  bool noise = false;      // made-up interrupts, preemption and migration
  bool per_thread = false;
  bool needs_times = false;
  bool switch_records = true;
  int compression_level = 0;
  bool build_ids = true;
  std::vector<std::string> command_line;          // for the header
  std::function<void(const Mapping&)> on_binary;  // for each map that has a build ID
  std::function<void(const perf_event_attr&)> on_event;
  Keeper* keeper = nullptr;  // if set, it gets all, and `path` is not written
};

// Who made a record, where and when.
struct Origin {
  TaskId task;
  size_t cpu;     // an index into FileSettings::cpus, or past them the number of an added one
  uint64_t time;  // in cycles
};

// The records that perf and the kernel would write for a traced command.
class TraceFile {
 public:
  TraceFile(const FileSettings& settings, const Protocol& protocol);

  // Writes all that comes before the program's own records.
  void begin(int32_t pid);
  // Includes those that were added.
  void set_cpu_count(size_t cpus) { cpu_count_ = cpus; }
  void finish(int wait_status);

  void comm(const Origin& origin, const std::string& name, bool exec);
  void mmap(const Origin& origin, const Mapping& mapping);
  void checkpoint(const Origin& origin, uint64_t monotonic, uint64_t ticks);
  void fork(const Origin& origin, TaskId child);
  void exit(const Origin& origin, TaskId parent);
  void itrace_start(const Origin& origin);
  // Each CPU goes from idle to a thread and back.
  void switch_in(const Origin& origin);
  void switch_out(const Origin& origin, bool preempted);
  // The note is about the origin's thread.
  void explain_switch(const Origin& origin, perfdata::ThreadNote note);
  void death(const Origin& origin, int signal);

  // Says what could not be traced.
  void loss(std::string_view message);
  void total(uint64_t instructions);

  struct TracePlace {
    uint32_t buffer;
    uint64_t offset;
    uint64_t start;  // in time
  };
  // A piece of trace that ends at the origin's time.
  void trace(const Origin& origin, TracePlace place, std::vector<uint8_t> bytes);

  // Has the keeper keep what it has.
  void keep(perfdata::Trigger trigger, uint64_t time) const;

  // Null with a keeper, which puts things in order by itself.
  Backlog* backlog() { return backlog_ ? &*backlog_ : nullptr; }
  int32_t first_pid() const { return first_pid_; }
  void discard();
  uint64_t size() const { return writer_ ? writer_->size() : 0; }

 private:
  // perf opens the trace event, and two dummy events for the other records.
  enum class Event { kTrace, kTracking, kSwitches };

  std::vector<Event> events() const;
  Event switch_event() const { return settings_.per_thread ? Event::kTracking : Event::kSwitches; }
  uint64_t id_of(Event event, size_t cpu) const;
  size_t ids_per_event() const { return settings_.per_thread ? 1 : settings_.cpus.size(); }
  bool names_cpus() const;
  perf_event_attr attr_of(Event event) const;
  uint32_t number_of(size_t cpu) const;
  std::vector<uint64_t> ids_of(Event event) const;
  void set_features(perfdata::Writer& writer) const;
  void write_head(perfdata::Writer& writer) const;
  void write_targets(perfdata::Writer& writer) const;
  void write_end(perfdata::Writer& writer) const;
  void write(perfdata::RecordType type, uint16_t misc, perfdata::Payload body, Event event,
             const Origin& origin);
  void write_note(const Origin& origin, perfdata::ThreadNote note);
  void switch_between(const Origin& leaving, TaskId entering, uint16_t misc);

  const FileSettings& settings_;
  const Protocol& protocol_;
  const Protocol::Description hardware_;
  std::optional<perfdata::Writer> writer_;
  std::optional<Backlog> backlog_;
  int32_t first_pid_ = 0;
  bool has_told_death_ = false;  // of that process
  size_t cpu_count_ = 0;
  // For the header, which has one for each path, in the order in which they came.
  std::map<std::string, std::pair<size_t, std::vector<uint8_t>>> build_ids_;
};

}  // namespace branchline::emulate
