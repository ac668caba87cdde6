#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "files/image_options.h"
#include "history/history.h"
#include "perfdata/record.h"

namespace branchline::input {

// Code for a bare stream of trace.
struct RawImage {
  std::string path;
  // Of the first byte that is loaded. An ELF file that is not position-independent needs none.
  std::optional<uint64_t> address;
  // If given, the file is taken as it is from this offset on, whatever its format.
  std::optional<uint64_t> file_offset;
};

// Sees each record of a recording with trace, once the history has it. `time` is the latest yet.
using RecordObserver =
    std::function<void(const perfdata::Record&, const perfdata::Sample&, const history::History&,
                       history::Moment moment, uint64_t time)>;

struct SourceOptions {
  std::string path = "perf.data";
  bool raw = false;  // `path` is a bare stream of Intel PT
  std::vector<RawImage> images;
  std::string cpuid;  // for a bare stream
  bool live = false;  // start on a pipe before it has ended
  bool decode = true;
  unsigned jobs = 1;
  bool ignore_time = false;
  bool trusts_timestamps = false;  // they are on perf's clock, even if the file does not say so
  files::ImageOptions search;      // for code that the history itself needs: JIT dumps and kcore
  RecordObserver on_record;
};

}  // namespace branchline::input
