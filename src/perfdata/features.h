#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/fields.h"
#include "perfdata/event.h"
#include "perfdata/format.h"
#include "perfdata/sample.h"
#include "perfdata/tracing_data.h"

namespace branchline::perfdata {

struct BuildId {
  std::string path;
  std::vector<uint8_t> id;  // old recorders pad a short one with zeros to 20 bytes
  int32_t pid = -1;         // of the virtual machine; -1 on the host
  CpuMode mode = CpuMode::kUnknown;
};

// What the recorder noted about the machine and the run. Whatever is absent is empty or 0.
struct Features {
  std::vector<BuildId> build_ids;
  std::string os_release;
  std::string perf_version;
  std::string arch;   // as uname gives it
  std::string cpuid;  // such as "GenuineIntel,6,94,3"
  uint32_t cpus_available = 0;
  uint32_t cpus_online = 0;
  uint64_t first_sample_time = 0;
  uint64_t last_sample_time = 0;
  std::map<uint32_t, std::string> pmu_names;  // by perf_event_attr::type
  std::vector<Event> described_events;        // EVENT_DESC, which repeats the events with names
  TracingData tracing_data;

  // Every feature as it was stored, for those that have no member above.
  struct Section {
    Fields fields;
    uint64_t offset;
  };
  std::map<Feature, Section> sections;

  bool has(Feature feature) const { return sections.contains(feature); }

  // Stores a section, and fills the members that come from it.
  void add(Feature feature, const Section& section);
};

// Reads one entry of the BUILD_ID feature, which is laid out as a BUILD_ID record.
BuildId read_build_id(Fields& fields);

}  // namespace branchline::perfdata
