#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "perfdata/record.h"
#include "perfdata/sample.h"
#include "record/event_set.h"

namespace branchline::record {

// A small ring beside each of the recording's, in which every record wakes the recorder: new
// threads, names and maps, and the hits of breakpoints.
class Doorbell {
 public:
  using Visit = std::function<void(const perfdata::Record&, const perfdata::Sample&)>;

  Doorbell(const Plan& recording, const std::vector<int32_t>& threads, bool reports_maps,
           Opener& opener, Warnings& warnings);

  std::vector<int> descriptors() const;
  // Opens an event on a thread, so that its samples come here. Throws Error.
  struct Opened {
    Descriptor descriptor;
    uint64_t id;
  };
  std::vector<Opened> open(Event event, int32_t thread);
  // Takes the records that have come, in order of time.
  void read(const Visit& visit);

  // Whether new threads and children get these events too.
  bool inherits() const { return plan_.events.front().attr.inherit != 0; }

 private:
  Opener& opener_;
  Plan plan_;
  EventSet events_;
};

}  // namespace branchline::record
