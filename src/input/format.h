#pragma once

// What the rest of the program knows of a kind of trace. Each folder of formats/ fills one in.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/warnings.h"
#include "files/origin.h"
#include "input/source_options.h"
#include "input/trace_source.h"
#include "perfdata/recording.h"

namespace branchline::input {

struct Survey;

// The words of an AUXTRACE_INFO record, in which a recording describes its trace.
using Description = std::span<const uint64_t>;

// The trace that a format has found in an input.
struct FoundTrace {
  std::optional<TraceSource> source;  // only with SourceOptions::decode
  // Appends a line for each packet of a buffer. `line_done` may empty `out`. It may be unset.
  std::function<void(Bytes buffer, std::string& out, const std::function<void()>& line_done)>
      list_packets;
  Bytes bare_stream;  // if the input is nothing else; `list_packets` keeps it alive
};

// Only `type` and `open` are required.
struct Format {
  // How to record again for a better result. `check` prints these.
  struct Advice {
    std::string_view for_overflows = "record less, with an address --filter";
    std::string_view for_holes = "record with a larger buffer: -m,64M";
    std::string_view for_times;
    std::string_view for_finer_times;
  };

  perfdata::AuxtraceType type;
  files::Origin::Architecture architecture = {};

  // Lays out a recording's trace in streams. Throws Error if its description is damaged.
  FoundTrace (*open)(const perfdata::Recording&, const Survey&, const SourceOptions&, Warnings&);

  // For trace that also comes without a perf.data. It returns nothing unless the input is such
  // trace, and else puts the code into the history.
  std::optional<FoundTrace> (*open_standalone)(const SourceOptions&, history::History&,
                                               Warnings&) = nullptr;
  // All the files of such an input, if the path stands for several. Empty otherwise.
  std::vector<std::string> (*standalone_files)(const std::string& path) = nullptr;

  // Appends a description as `script -D` shows it. `swapped` is Recording::is_swapped().
  void (*append_description)(std::string& out, Description, bool swapped) = nullptr;
  // Takes a description that is not empty.
  uint64_t (*pmu_type)(Description) = [](Description words) { return words.front(); };
  // The machine, as uname names it, for a recording that has lost its header.
  std::string_view (*machine)(Description) = nullptr;
  // Whether times alone place the trace among the records. It can then be decoded live, with
  // TraceSource::catch_up, and the switch records need not be sorted.
  bool (*is_placed_by_time)(const perfdata::Recording&, Description) = nullptr;

  bool decodes_quickly = false;  // see trace::Request::quickness
  // Where trace ends, it names the last instruction that ran, and not the next one.
  bool ends_at_last_instruction = false;
  Advice advice;

  // Where perf treats this kind of trace unlike others. No decoder or query reads these.
  struct InPerf {
    bool flushes_branch_stacks = false;  // see Itrace::flushes_branch_stacks
    std::string_view config_section;     // of ~/.perfconfig, in which mispred-all may be set
    // Set if perf decodes only the AUX records that lie wholly within a buffer. Gives the size to
    // a multiple of which a record with these flags may be cut.
    uint64_t (*aux_unit)(uint64_t flags) = nullptr;
  } in_perf;
};

using Formats = std::span<const Format* const>;

// Null if none has that type.
inline const Format* find_format(Formats formats, perfdata::AuxtraceType type) {
  for (const Format* format : formats) {
    if (format->type == type) return format;
  }
  return nullptr;
}

}  // namespace branchline::input
