#pragma once

#include <string_view>

#include "output/wording.h"
#include "query/stack_weights.h"

namespace branchline::output::flame {

void write_folded(const query::StackWeights& weights, const Write& write);
void write_html(const query::StackWeights& weights, std::string_view title, Clock clock,
                const Write& write);

}  // namespace branchline::output::flame
