#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "query/calls/tracker.h"
#include "query/session.h"

namespace branchline::query::calls {

class IndexBuilder;

// Which part of the trace a tracker gets, and in what detail.
struct Feed {
  const Filter& filter;
  Detail detail;
  engine::Selection selection;
  std::function<std::optional<engine::Selection>(const engine::Cut&)> select_next;
  IndexBuilder* builder = nullptr;
  std::vector<StreamProgress> progress;  // by stream; it is kept up to date
};

// Has the workers decode the trace and boil it down, and gives that to the tracker in order.
engine::Statistics feed_tracker(Session& session, Functions& functions, Tracker& tracker,
                                Feed& feed);

}  // namespace branchline::query::calls
