#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "perf_compat/samples/sample_session.h"

namespace branchline::perf_compat::top {

// Adds up a session's samples by function, and lays out the totals so far.
class Top {
 public:
  explicit Top(samples::SampleSession& session);
  ~Top();

  samples::Needs needs();

  struct Size {
    size_t rows;
    size_t columns;
  };
  // Only while no worker is busy. Rates are since the last call.
  std::string table(const engine::Statistics& statistics, Size size);

 private:
  class Counter;
  struct Worker;
  struct Function {
    const symbols::Image* image;
    const symbols::Symbol* symbol;

    auto operator<=>(const Function&) const = default;
  };
  struct Counts {
    uint64_t total = 0;
    uint64_t recent = 0;
  };

  void collect();
  std::string heading(const engine::Statistics& statistics, Counts all);

  samples::SampleSession& session_;
  // If trace gives instructions, no other event is counted with them.
  const perfdata::Event* instructions_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::map<Function, Counts> functions_;
  std::chrono::steady_clock::time_point last_table_ = std::chrono::steady_clock::now();
};

}  // namespace branchline::perf_compat::top
