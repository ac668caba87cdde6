#pragma once

#include <algorithm>
#include <vector>

#include "history/history.h"

namespace branchline::history {

// The values that something took, each from a moment on. Before the first it is `Value{}`.
template <typename Value>
class Timeline {
 public:
  // Moments must not decrease.
  void set(Moment moment, const Value& value) {
    if (!(value == latest())) changes_.push_back({moment, value});
  }

  Value latest() const { return changes_.empty() ? Value{} : changes_.back().value; }

  // Also lowers `until` to the moment of the next change.
  Value at(Moment moment, Moment& until) const {
    const auto next = std::partition_point(changes_.begin(), changes_.end(),
                                           [&](const Change& it) { return it.moment <= moment; });
    if (next != changes_.end()) until = std::min(until, next->moment);
    return next == changes_.begin() ? Value{} : std::prev(next)->value;
  }

 private:
  struct Change {
    Moment moment;
    Value value;
  };

  std::vector<Change> changes_;
};

}  // namespace branchline::history
