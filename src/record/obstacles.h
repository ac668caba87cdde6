#pragma once

#include <optional>
#include <string>

#include "record/event.h"
#include "record/hardware.h"

// Why this user cannot record a kind of trace on this machine.
namespace branchline::record {

struct Obstacle {
  std::string cause;
  std::string fix;  // empty if only another machine will do
};

// The first that stands in the way of tracing a program of one's own.
std::optional<Obstacle> find_obstacle(const TraceHardware& hardware);
// The same for any event.
std::optional<Obstacle> why_refused(Event event);

}  // namespace branchline::record
