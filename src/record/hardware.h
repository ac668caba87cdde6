#pragma once

#include <array>
#include <string_view>

#include "base/warnings.h"
#include "perfdata/preamble.h"
#include "record/plan.h"

namespace branchline::record {

// What differs between the kinds of hardware that write to an AUX ring.
struct TraceHardware {
  // The address filters that the driver takes.
  enum class Filters : uint8_t {
    kNone,
    kRanges,         // filter and tracestop
    kRangesOrPoints  // either filter, or start and stop
  };

  std::string_view pmu;  // how the PMU's name starts
  std::string_view title;
  bool traces_branches;  // all of them, so that it can be the default event
  bool per_thread_only;
  size_t record_size;        // a ring's last bytes stay unused if a record would not fit there
  uint64_t least_pages = 1;  // of an AUX ring that is overwritten
  Filters filters = Filters::kNone;

  // Completes and checks the trace events, and adds the dummy events that decoding needs. The last
  // of them, but for one that reports text pokes, will report maps and threads.
  void (*configure)(Plan& plan, Warnings& warnings);
  // The body of the AUXTRACE_INFO record.
  perfdata::Payload (*describe)(const Plan& plan, const perfdata::CounterClock& clock);
};

extern const TraceHardware kIntelPt;
extern const TraceHardware kIntelBts;
extern const TraceHardware kCoreSight;
extern const TraceHardware kArmSpe;
// The best comes first.
inline constexpr std::array kHardware = {&kIntelPt, &kCoreSight, &kArmSpe, &kIntelBts};

// Null for a PMU that only counts.
const TraceHardware* find_hardware(const Pmu& pmu);

// Asks for this machine's best trace of user space. False if it has none.
bool choose_default_trace(Settings& settings);

}  // namespace branchline::record
