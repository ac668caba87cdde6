#pragma once

// CoreSight trace, whichever container it came in.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/warnings.h"
#include "formats/coresight/etm/unit.h"
#include "input/survey.h"
#include "input/trace_source.h"

namespace branchline::formats::coresight {

constexpr uint64_t kUnframedFlag = 0x100;  // of an AUX record

struct CoreSight {
  // What a sink collected in one go. Decoding starts afresh in each.
  struct Fragment {
    Bytes bytes;
    uint64_t offset = 0;  // in its ring
    size_t sink = 0;
    bool framed = true;  // or else it is the trace of the sink's first unit
    bool follows_loss = false;
    history::Moment moment = 0;
    int32_t ring_tid = -1;  // if its ring follows one thread from CPU to CPU
    // What ran when it was collected, and where.
    trace::ThreadId thread;
    int32_t cpu = -1;
  };

  std::string name;  // for messages
  std::vector<etm::Unit> units;
  std::vector<int32_t> cpus;                 // of each unit
  std::vector<std::vector<uint32_t>> sinks;  // the units that write to each
  std::vector<Fragment> fragments;           // oldest first
  std::map<int32_t, std::vector<input::Survey::ThreadChange>> thread_changes;  // by CPU
  perfdata::Event event;
  input::TimeScale scale;
  uint64_t kernel_start = uint64_t{1} << 63;
  std::function<void(Bytes)> release;  // as Source::release(); it keeps the fragments alive
};

// `trusts_timestamps` takes them for perf's clock, even if the file does not say that they are.
CoreSight read_coresight(const perfdata::Recording& recording, const input::Survey& survey,
                         bool trusts_timestamps, Warnings& warnings);

// Whether the path is a snapshot folder in the format of Arm's debuggers, or a buffer in one.
bool is_snapshot(const std::string& path);
// All the files that it is made of.
std::vector<std::string> snapshot_files(const std::string& path);
// Each core becomes a process of the history, with its memory dumps as maps.
CoreSight read_snapshot(const std::string& path, history::History& history, Warnings& warnings);

// Splits the fragments into a stream for each CPU or thread.
input::TraceSource open_coresight(const CoreSight& input, bool ignore_time, Warnings& warnings,
                                  unsigned jobs);

// Lists the fragments that lie within `buffer`, or all if it is null. See FoundTrace.
void list_coresight(const CoreSight& input, Bytes buffer, std::string& out,
                    const std::function<void()>& flush);

}  // namespace branchline::formats::coresight
