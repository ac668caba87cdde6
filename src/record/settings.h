#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "perfdata/trigger.h"
#include "record/thread_layout.h"

namespace branchline::record {

// One -e option, and the --filter options that follow it.
struct EventRequest {
  std::string text;
  std::vector<std::string> filters;
};

// In pages, each a power of two. 0 leaves the choice to the recorder.
struct RingSizes {
  uint64_t data = 0;
  uint64_t aux = 0;
};

struct Snapshots {
  bool at_exit = false;
  uint64_t size = 0;  // in bytes; 0 is the whole ring
};

// A flight recorder keeps each snapshot in a file of its own.
struct Flight {
  std::vector<std::string> places;                       // functions, or FILE:LINE
  std::vector<std::pair<std::string, uint64_t>> slower;  // functions, with nanoseconds
  bool crash = false;
  uint64_t most_files = 32;
  std::function<void(const std::string& file, const perfdata::Trigger&)> on_kept;
};

// When to go on in a new file. A size or period of 0 is never.
struct SwitchOutput {
  bool on_signal = false;
  uint64_t size = 0;
  std::chrono::nanoseconds period{};
  std::function<void(const std::string& file)> on_finished;
};

struct Settings {
  std::string path = "perf.data";
  std::vector<std::string> command_line;  // for the header
  int compression_level = 0;
  bool build_ids = true;
  bool all_build_ids = false;  // in the header too
  bool fills_cache = true;     // of binaries, by build ID

  std::vector<std::string> command;
  std::vector<int32_t> processes;
  std::vector<int32_t> threads;
  std::vector<int32_t> cpus;
  std::string user;  // whose processes those are, as far as they still run
  std::vector<std::string> cgroups;
  bool all_cpus = false;
  bool per_thread = false;
  bool no_inherit = false;

  std::vector<EventRequest> events;
  uint64_t frequency = 0;
  uint64_t period = 0;
  enum class Levels : uint8_t { kAsGiven, kUser, kKernel } levels = Levels::kAsGiven;
  bool call_chains = false;
  bool lbr_call_chains = false;  // those of user space come from the last branches
  uint64_t branch_filter = 0;    // PERF_SAMPLE_BRANCH_*
  bool data_addresses = false;
  bool physical_addresses = false;
  bool weights = false;
  bool sample_identifier = false;
  bool timestamps = false;
  std::optional<int32_t> clock;  // CLOCK_*, in place of perf's own
  bool kcore = false;
  bool sample_cpu = false;
  bool bpf_events = true;
  std::optional<bool> switch_events;

  RingSizes rings;
  bool overwrite = false;  // new records take the place of the oldest
  std::optional<Snapshots> snapshots;
  uint32_t aux_sample_size = 0;
  std::optional<Flight> flight;  // with `snapshots`
  bool tail_synthesize = false;
  std::optional<SwitchOutput> switch_output;
  uint64_t switch_max_files = 0;          // 0 keeps all
  uint64_t max_size = 0;                  // of a file; 0 for any
  std::vector<ThreadCpus> drain_threads;  // empty for none but the main one
  std::string control;
  int delay = 0;  // in milliseconds; -1 waits for the control command "enable"

  // Takes what -vv prints, if set.
  std::function<void(const std::string&)> log;

  bool attaches() const { return !processes.empty() || !threads.empty(); }
  bool is_cpu_wide() const { return all_cpus || !cpus.empty(); }
  // Whether the recorder decodes all trace as it comes.
  bool times_calls() const { return flight && !flight->slower.empty(); }
  bool follows_command() const { return !attaches() && !is_cpu_wide(); }
};

}  // namespace branchline::record
