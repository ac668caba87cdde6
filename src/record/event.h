#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "record/attr.h"
#include "record/pmu.h"

namespace branchline::record {

// An event that is yet to be opened.
struct Event {
  std::string name;
  Attr attr{};
  std::optional<Pmu> pmu;       // if it was named as PMU/TERMS/, or is one kind of core's
  std::vector<int32_t> cpus;    // those that have it; empty for all
  std::set<std::string> terms;  // those that the user set
  std::string sink;
  std::string filter;
  std::string tracepoint;  // as SYSTEM/NAME
  std::string cgroup;      // its folder
  size_t group = 0;        // the first event of each group leads it
  // Its place on the command line, from 1. One name can stand for several events.
  size_t position = 0;
  std::string general_name;  // as it was written, if we chose one kind of core for it

  bool levels_given = false;  // by the modifiers u, k or h
  bool guests_given = false;  // by G or H
  bool most_precise = false;  // P
  bool weak = false;          // W: its group is given up if the kernel refuses it

  bool traces = false;       // it writes to the AUX ring
  bool helper = false;       // a dummy event that we added, for its records
  bool system_wide = false;  // on every CPU, whatever is being recorded
  bool immediate = false;    // enabled from the moment that it is opened

  // The value of one of its PMU's terms; 0 if there is no such term.
  uint64_t term(std::string_view name) const;
  // Sets a term of the PMU, unless the user has.
  void set_default(const std::string& term, uint64_t value);
  bool is_dummy() const;
  bool runs_on(int32_t cpu) const;
  bool has_own_rate() const { return terms.contains("period") || terms.contains("freq"); }
};

Event basic_event(uint32_t type, uint64_t config);
// The events that have a name on any machine, of type PERF_TYPE_HARDWARE or PERF_TYPE_SOFTWARE.
std::vector<Event> named_events(uint32_t type);
// One of those, a cache event, or a raw one such as r20c4.
std::optional<Event> find_named_event(std::string_view name);

// A helper for user space.
Event dummy_event();
// Stops at each call of the function there.
Attr code_breakpoint(uint64_t address);

}  // namespace branchline::record
