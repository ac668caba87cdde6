#pragma once

#include <cstdint>
#include <map>
#include <string_view>

#include "base/fields.h"

namespace branchline::perfdata {

// The files of tracefs that describe tracepoints. The texts point into the recording.
struct TracingData {
  struct Format {
    std::string_view system;
    std::string_view name;
    std::string_view text;
  };

  bool big_endian = false;
  uint8_t long_size = 0;
  uint32_t page_size = 0;
  std::map<uint64_t, Format> formats;  // by perf_event_attr::config
  std::string_view kallsyms;
  std::string_view printk_formats;
};

TracingData read_tracing_data(Fields in);

}  // namespace branchline::perfdata
