#pragma once

#include <span>
#include <string>

#include "output/wording.h"
#include "query/code/annotation.h"

namespace branchline::output::annotate {

struct Settings {
  bool source = true;
  bool bytes = false;
  bool hottest_lines = false;
  bool full_paths = false;
  bool shares_of_all = false;  // or else of the function
};

// `counts` has the totals.
std::string as_text(const query::code::Annotation& annotation, const query::code::Counts& counts,
                    const Settings& settings);
// The sentences that must accompany the figures.
std::string caveats(query::code::TimeUnit unit, Clock clock);

std::string as_json(std::span<const query::code::Annotation> annotations,
                    const query::code::Counts& counts, Clock clock);

}  // namespace branchline::output::annotate
