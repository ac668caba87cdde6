#pragma once

#include <string_view>

#include "output/wording.h"
#include "query/diff/baseline.h"
#include "query/stack_weights.h"

namespace branchline::output::flame {

// With a `baseline`, which may be null, both show its weights too.
void write_folded(const query::StackWeights& weights, const query::diff::Baseline* baseline,
                  const Write& write);
void write_html(const query::StackWeights& weights, const query::diff::Baseline* baseline,
                std::string_view title, Clock clock, const Write& write);

}  // namespace branchline::output::flame
