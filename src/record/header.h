#pragma once

#include <vector>

#include "perfdata/format.h"
#include "perfdata/writer.h"
#include "record/event_set.h"

namespace branchline::record {

// Gives a writer that has not yet begun the events and the features. Returns where each event is
// open, for perfdata::write_targets().
std::vector<perfdata::IdIndexEntry> describe_recording(perfdata::Writer& writer, const Plan& plan,
                                                       const EventSet& events);

}  // namespace branchline::record
