#pragma once

#include "base/wording.h"
#include "engine/source.h"
#include "output/report/profile.h"
#include "output/report/settings.h"

namespace branchline::output::report {

// Passes the text of the report to `write`, in pieces: a table for each event or group of events
// that has samples.
void render(const Profile& profile, const Settings& settings, const engine::Source& source,
            const Write& write);

}  // namespace branchline::output::report
