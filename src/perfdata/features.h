#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "perfdata/format.h"
#include "perfdata/sample.h"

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

  // Every feature as it was stored, in the file's byte order.
  struct Section {
    Bytes bytes;
    uint64_t offset = 0;
  };
  std::map<Feature, Section> sections;

  bool has(Feature feature) const { return sections.contains(feature); }
};

}  // namespace branchline::perfdata
