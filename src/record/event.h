#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "record/pmu.h"
#include "record/settings.h"

namespace branchline::record {

// An event that is yet to be opened.
struct Event {
  std::string name;
  perf_event_attr attr{};
  std::optional<Pmu> pmu;       // if it was named as PMU/TERMS/
  std::set<std::string> terms;  // those that the user set
  std::string sink;
  std::string filter;
  bool levels_given = false;  // by the modifiers u, k or h
  size_t group = 0;           // the first event of each group leads it

  bool traces = false;       // it writes to the AUX ring
  bool helper = false;       // a dummy event that we added, for its records
  bool system_wide = false;  // on every CPU, whatever is being recorded
  bool immediate = false;    // enabled from the moment that it is opened

  // Sets a term of the PMU, unless the user has.
  void set_default(const std::string& term, uint64_t value);
};

// Since Linux 6.13, in the word that follows aux_sample_size.
enum class AuxAction : uint32_t { kNone = 0, kStartPaused = 1, kPause = 2, kResume = 4 };
AuxAction aux_action(const perf_event_attr& attr);

// From perf's syntax. Throws UsageError, or Error for a PMU that this machine lacks.
std::vector<Event> parse_events(const std::vector<EventRequest>& requests);

// The events that have a name on any machine, of type PERF_TYPE_HARDWARE or PERF_TYPE_SOFTWARE.
std::vector<Event> named_events(uint32_t type);

Event dummy_event(bool user_only);
// Stops at each call of the function there.
perf_event_attr code_breakpoint(uint64_t address);

}  // namespace branchline::record
