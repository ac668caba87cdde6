#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace branchline::record {

// Where a term such as psb_period lies in an attr.
struct TermField {
  size_t word = 0;    // config, config1 or config2
  uint64_t mask = 0;  // 0 if the PMU has no such term

  uint64_t most() const;
  uint64_t get(const perf_event_attr& attr) const;
  void set(perf_event_attr& attr, uint64_t value) const;
};

// A source of events, as its driver describes it in /sys/bus/event_source/devices.
class Pmu {
 public:
  static std::vector<Pmu> all();
  // A name without its number, such as arm_spe for arm_spe_0, will do.
  static std::optional<Pmu> find(std::string_view name);

  const std::string& name() const { return name_; }
  uint32_t type() const { return type_; }

  // Each takes a path below the PMU's folder. What is missing is empty.
  std::string text(std::string_view file) const;
  std::optional<uint64_t> number(std::string_view file, int base) const;
  std::vector<std::string> list(std::string_view folder) const;

  TermField field(std::string_view term) const;
  // Empty if it serves all CPUs.
  std::vector<int32_t> cpus() const;

 private:
  std::string name_;
  std::string folder_;
  uint32_t type_ = 0;
};

}  // namespace branchline::record
