#pragma once

#include "query/calls/walk.h"
#include "query/session.h"
#include "view/parameters.h"
#include "view/timeline.h"

namespace branchline::view {

// The recording, opened for the range that a request selects as a command would open it for
// --time. So the page's numbers are the commands'.
struct Range {
  Range(query::SessionOptions options, Warnings& warnings, const Timeline& timeline,
        const Parameters& parameters);

  // After a pass: gives its functions the names that the timeline has.
  void adopt_names();
  // Throws Error if none has the name.
  const query::calls::Function& function_named(const std::string& name);

  const Timeline& timeline;
  query::Session session;
  query::calls::Walk walk;
};

}  // namespace branchline::view
