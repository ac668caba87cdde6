#pragma once

#include <string>
#include <string_view>

#include "output/wording.h"
#include "query/diff/baseline.h"
#include "query/stack_weights.h"

namespace branchline::output::flame {

// "2 threads (a 7/7, b 7/8) during 1 s (--time 1.5,2.5)"
std::string scope_of(const query::StackWeights& weights, Clock clock);

// With a `baseline`, which may be null, both show its weights too.
void write_folded(const query::StackTree& weights, const query::diff::Baseline* baseline,
                  const Write& write);
void write_html(const query::StackTree& weights, const query::diff::Baseline* baseline,
                std::string_view title, std::string_view scope, Clock clock, const Write& write);

}  // namespace branchline::output::flame
