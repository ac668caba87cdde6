#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "emulate/processes.h"
#include "perfdata/event_table.h"
#include "perfdata/trigger.h"
#include "perfdata/writer.h"

namespace branchline::emulate {

// Takes the records and the trace in place of a file, and keeps only snapshots of them.
class Keeper {
 public:
  struct Head {
    perfdata::EventTable events;
    bool per_cpu;
    bool has_sink;
    uint64_t sync_distance;  // this much trace is sure to hold a sync point
    // These write what a file has before and after the records, from Keeper::begin() on.
    std::function<void(perfdata::Writer&)> begin;
    std::function<void(perfdata::Writer&)> finish;
  };

  // An instruction at which the trace is to be kept.
  struct Place {
    uint64_t address;
    const std::string* name;
  };

  virtual ~Keeper() = default;

  // Before the program starts, and once it has.
  virtual void open(Head head) = 0;
  virtual void begin() = 0;
  virtual void add_records(Bytes records) = 0;
  virtual void add_trace(const perfdata::Auxtrace& place, Bytes trace) = 0;

  virtual std::vector<Place> places_in(const Mapping& mapping) = 0;
  // These two are for each process but the first. `has_exited` if it was seen to call exit.
  virtual void start_process(int32_t pid) = 0;
  virtual std::optional<perfdata::Trigger> end_process(int32_t pid, bool has_exited) = 0;
  // Whether the user wants a snapshot.
  virtual bool is_asked() = 0;

  // All trace up to now has been added.
  virtual void keep(perfdata::Trigger trigger) = 0;
  // Called often.
  virtual void advance() = 0;
  virtual void finish(int32_t pid, int wait_status) = 0;
};

}  // namespace branchline::emulate
