#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace branchline::perfdata {

// One thing that was counted or traced.
struct Event {
  // In host order, cut or zero-filled to this build's size. `attr.size` is the file's.
  perf_event_attr attr{};
  std::vector<uint64_t> ids;  // one for each CPU or thread that it was opened on
  std::string name;
  size_t index = 0;         // in Recording::events()
  uint64_t known_from = 0;  // in a pipe, the offset just after its ATTR record

  // Whether samples carry any of the given PERF_SAMPLE_* fields.
  bool has(uint64_t fields) const { return (attr.sample_type & fields) != 0; }
  // Whether each sample is one taken branch.
  bool is_branch() const;
  // Whether samples have an address that perf looks up among the symbols.
  bool has_code_address() const;
};

// An attr as a file stores it, of any size and in either byte order.
perf_event_attr read_attr(Bytes stored, bool swapped);

// What perf calls an event that has no recorded name, with its modifiers: "branches:uH".
std::string event_name(const perf_event_attr& attr);

}  // namespace branchline::perfdata
