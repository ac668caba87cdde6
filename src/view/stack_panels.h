#pragma once

#include <memory>
#include <optional>
#include <string>

#include "query/stack_weights.h"
#include "view/range.h"

namespace branchline::view {

// The flame graph and the table of functions of one range and weight, which share a pass.
class StackPanels {
 public:
  StackPanels(std::unique_ptr<Range> range, const Parameters& parameters);

  // Whether it can answer that request too.
  bool fits(const Parameters& parameters) const;
  std::string flame(const Parameters& parameters) const;
  std::string functions(const Parameters& parameters) const;

 private:
  std::unique_ptr<Range> range_;
  std::string key_;
  std::optional<query::StackWeights> weights_;
};

}  // namespace branchline::view
