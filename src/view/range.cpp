#include "view/range.h"

#include "base/error.h"
#include "base/wording.h"

namespace branchline::view {
namespace {

query::SessionOptions with_times(query::SessionOptions options, const query::Zoom& zoom,
                                 const Parameters& parameters) {
  const std::optional<uint64_t> start = parameters.find_number("start");
  if (start && zoom.clock() != query::calls::Clock::kNone) {
    options.times = {seconds_text(zoom.start() + *start) + ',' +
                     seconds_text(zoom.start() + parameters.number("end"))};
  }
  return options;
}

}  // namespace

Range::Range(query::SessionOptions options, Warnings& warnings, const Timeline& timeline,
             const Parameters& parameters)
    : timeline(timeline),
      session(with_times(std::move(options), timeline.zoom(), parameters), warnings),
      walk(session, {}) {}

void Range::adopt_names() {
  walk.functions_that_ran();
  walk.functions().tell_apart();
}

const query::calls::Function& Range::function_named(const std::string& name) {
  const std::vector<const query::calls::Function*> ran = walk.functions_that_ran();
  walk.functions().tell_apart();
  for (const query::calls::Function* function : ran) {
    if (function != nullptr && function->name == name) return *function;
  }
  throw Error("No function '{}' ran.", name);
}

}  // namespace branchline::view
