#pragma once

#include "base/wording.h"
#include "input/source.h"
#include "perf_compat/report/profile.h"
#include "perf_compat/report/settings.h"

namespace branchline::perf_compat::report {

// Passes the text of the report to `write`, in pieces: a table for each event or group of events
// that has samples.
void render(const Profile& profile, const Settings& settings, const input::Source& source,
            const Write& write);

}  // namespace branchline::perf_compat::report
