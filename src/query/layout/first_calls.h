#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "query/counts/targets.h"
#include "query/session.h"

namespace branchline::query::layout {

// The order in which control first came to the places of one binary. It has the target of every
// branch, since the symbols that tell which of them begin functions may come only later.
class FirstCalls {
 public:
  FirstCalls() = default;
  // File offsets, the earliest first.
  explicit FirstCalls(const std::vector<uint64_t>& offsets);

  bool empty() const { return ranks_.empty(); }
  std::vector<uint64_t> offsets() const;

  // A place gets the earlier of its ranks, so what one run needs early is not put behind all that
  // another needs late.
  void add(const FirstCalls& other);
  // A weight has no bearing on order.
  void multiply(uint64_t /*weight*/) {}

  // Two varints for each place, by offset: its distance from the one before, and its rank.
  std::string encoded() const;
  // Throws protozero's exceptions.
  static FirstCalls decoded(std::string_view bytes);

 private:
  std::map<uint64_t, uint64_t> ranks_;  // by offset
};

// By the number of the target; those at the end that did not run are left out. The session must
// have trace.
std::vector<FirstCalls> find_first_calls(Session& session, const counts::TargetOf& target_of,
                                         engine::Statistics& statistics);

}  // namespace branchline::query::layout
