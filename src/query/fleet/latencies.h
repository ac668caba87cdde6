#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "query/calls/walk.h"
#include "query/fleet/summed_tree.h"
#include "query/latency/latency.h"

namespace branchline::query::fleet {

struct LatencyQuery {
  std::string function;
  size_t slowest = 5;
  bool inlined = false;
};

// The calls of a function in one build.
class BuildLatency {
 public:
  BuildLatency() = default;
  BuildLatency(const latency::Measurements& measured, const std::string& recording,
               const LatencyQuery& query, const std::vector<std::string>& inlined_into,
               BuildKeys& keys);

  void add(const BuildLatency& other);
  uint64_t calls() const { return durations_.count(); }

  void fields(auto& io) {
    io(recordings_, incomplete_, uncertain_, durations_, outermost_, most_slowest_, slowest_,
       callees_, matched_, inlined_into_);
  }

 private:
  friend struct NamedLatency;

  struct Match {
    latency::Targets::Match how = latency::Targets::Match::kNone;
    uint64_t calls = 0;
    uint64_t entries_seen = 0;
    uint64_t total = 0;

    void operator+=(const Match& other);
    void fields(auto& io) { io(how, calls, entries_seen, total); }
  };
  using SlowCall = std::pair<latency::Call, std::string>;  // with its recording

  uint64_t recordings_ = 0;
  uint64_t incomplete_ = 0;
  uint64_t uncertain_ = 0;
  latency::Distribution durations_;
  latency::Distribution outermost_;
  size_t most_slowest_ = 0;
  std::vector<SlowCall> slowest_;
  SummedTree<latency::Cost> callees_;  // the direct ones, and below each its waits
  std::map<uint32_t, Match> matched_;  // by number in the callees' catalog
  std::set<std::string> inlined_into_;
};

struct Latencies {
  std::map<std::string, BuildLatency> builds;  // by their keys
  std::vector<std::string> names_near;         // from a recording in which it did not run
  // By the builds that ran there without all their names: the recordings, and whether the function
  // was seen in each all the same.
  std::map<std::set<std::string>, std::map<std::string, bool>> stripped;

  void add(const Latencies& other);
  void fields(auto& io) { io(builds, names_near, stripped); }
};

// Measures one recording. `statistics` gets those of the first pass.
Latencies measure_latencies(calls::Walk& walk, const std::string& recording,
                            const LatencyQuery& query, BuildKeys& keys,
                            engine::Statistics& statistics);

// One build's calls as renderers take them. The latencies must outlive it.
struct NamedLatency {
  NamedLatency(const std::string& key, const BuildLatency& latency);

  const Build& build;
  uint64_t recordings;
  NamedFunctions functions;
  latency::Measurements measured;
  std::vector<std::string> holders;  // the recording of each of the slowest calls
  std::vector<std::string> inlined_into;
};

// The build with the most calls comes first.
std::deque<NamedLatency> named(const Latencies& latencies);

}  // namespace branchline::query::fleet
