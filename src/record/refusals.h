#pragma once

#include <string>

#include "record/event.h"

// Why the kernel says no, in words that tell what to change.
namespace branchline::record {

// The highest kernel.perf_event_paranoid at which a user without privileges may open the event.
int paranoia_allowing(const Event& event, bool cpu_wide);
// Whether this process is exempt from it, by CAP_PERFMON or CAP_SYS_ADMIN.
bool may_monitor();
bool has_capability(int number);

// The likely cause of an errno from perf_event_open, and the cure.
std::string explain_refusal(const Event& event, int error, bool cpu_wide);
std::string describe_memory_limits();

}  // namespace branchline::record
