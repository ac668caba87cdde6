#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/bytes.h"
#include "perfdata/records.h"
#include "perfdata/sample.h"

namespace branchline::perf_compat::inject {

// Lays out records one after another, as perf.data has them.
class Encoder {
 public:
  // `branch_flags` are set on every entry of a branch stack.
  explicit Encoder(uint64_t branch_flags) : branch_flags_(branch_flags) {}

  // Those of its event's fields that trace cannot give are empty.
  void add_sample(const perfdata::Sample& sample);
  void add_error(const perfdata::AuxtraceError& error);
  // A record as it is, but without the trace that ends it, if `trace` is not empty.
  void copy(const perfdata::Record& record, Bytes trace);

  Bytes bytes() const { return bytes_; }
  void clear() { bytes_.clear(); }

 private:
  template <typename... Values>
  void add(const Values&... values) {
    (add_array(std::span(&values, 1)), ...);
  }
  template <typename T>
  void add_array(std::span<const T> values) {
    const auto* start = reinterpret_cast<const uint8_t*>(values.data());
    bytes_.insert(bytes_.end(), start, start + values.size_bytes());
  }
  void add_branches(const perfdata::Sample& sample);
  void add_no_counters(uint64_t read_format);
  void add_registers(const perfdata::Registers& registers, uint64_t wanted);
  size_t open();
  void close(size_t start, perfdata::RecordType type, uint16_t misc);

  uint64_t branch_flags_;
  std::vector<uint8_t> bytes_;
};

}  // namespace branchline::perf_compat::inject
