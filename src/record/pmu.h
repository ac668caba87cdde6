#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "record/attr.h"

namespace branchline::record {

// Where a term such as psb_period lies in an attr.
struct TermField {
  size_t word = 0;    // config, or config1 to config4
  uint64_t mask = 0;  // 0 if the PMU has no such term

  std::string_view word_name() const;
  uint64_t most() const;
  uint64_t get(const Attr& attr) const;
  void set(Attr& attr, uint64_t value) const;
};

// A source of events, as its driver describes it in /sys/bus/event_source/devices.
class Pmu {
 public:
  static std::vector<Pmu> all();
  // A name without a number, such as arm_spe, stands for arm_spe_0, arm_spe_1 and so on.
  static std::vector<Pmu> matching(std::string_view name);
  // The first of those.
  static std::optional<Pmu> find(std::string_view name);

  const std::string& name() const { return name_; }
  uint32_t type() const { return type_; }

  // Each takes a path below the PMU's folder. What is missing is empty.
  std::string text(std::string_view file) const;
  std::optional<uint64_t> number(std::string_view file, int base) const;
  std::vector<std::string> list(std::string_view folder) const;

  TermField field(std::string_view term) const;
  // Whether it has the counters of a kind of core.
  bool is_core() const;
  // Empty if it serves all CPUs.
  std::vector<int32_t> cpus() const;

 private:
  std::string name_;
  std::string folder_;
  uint32_t type_ = 0;
};

}  // namespace branchline::record
