#pragma once

#include <string>
#include <vector>

#include "output/wording.h"
#include "query/health.h"

namespace branchline::output::check {

// Puts a recording's health into words, with a remedy for each loss.
class Verdict {
 public:
  Verdict(const query::Health& health, const input::Source& source);

  bool is_sound() const { return problems_.empty(); }
  std::string text() const;
  std::string json() const;

 private:
  struct Problem {
    std::string_view kind;
    uint64_t count;
    std::string what;
    std::string fix;
  };

  void add(std::string_view kind, uint64_t count, std::string what, std::string fix);
  void add_recorded_losses();
  void add_error(trace::ErrorCode code, uint64_t count);
  uint64_t count_of(std::string_view kind) const;
  uint64_t lost_data() const;
  std::string_view timing_fix() const;

  const query::Health& health_;
  bool has_trace_;
  input::Format::Advice advice_;
  Clock clock_;
  std::vector<Problem> problems_;
};

}  // namespace branchline::output::check
