#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace branchline::formats::coresight {

// The AUXTRACE_INFO record of CoreSight trace, in header versions 0 to 2.
struct CoreSightInfo {
  static constexpr uint64_t kEtm3 = 0x3030303030303030;
  static constexpr uint64_t kEtm4 = 0x4040404040404040;
  static constexpr uint64_t kEte = 0x5050505050505050;

  struct Cpu {
    uint64_t magic;
    uint64_t number;
    std::span<const uint64_t> parameters;  // mostly registers; later recorders wrote more

    uint64_t parameter(size_t index) const {
      return index < parameters.size() ? parameters[index] : 0;
    }
  };

  uint64_t version = 0;
  uint32_t pmu_type = 0;
  bool is_snapshot = false;
  std::vector<Cpu> cpus;
  std::string problem;  // why the rest could not be read; if empty, there is at least one CPU
};

CoreSightInfo read_coresight_info(std::span<const uint64_t> words);

}  // namespace branchline::formats::coresight
