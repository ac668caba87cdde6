#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "history/history.h"
#include "output/report/profile.h"
#include "output/report/settings.h"
#include "perfdata/recording.h"

namespace branchline::output::report {

// What a report tells of the recording, beyond its samples.
struct Source {
  const perfdata::Recording* recording;  // null for bare trace
  const history::History& history;
  uint64_t lost_samples;
};

// Passes the text of the report to `write`, in pieces: a table for each event or group of events
// that has samples. Returns false, having written nothing, if there are none.
bool render(const Profile& profile, const Settings& settings, const Source& source,
            const std::function<void(std::string_view)>& write);

}  // namespace branchline::output::report
