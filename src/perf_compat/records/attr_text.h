#pragma once

#include <linux/perf_event.h>

#include <string>
#include <string_view>

namespace branchline::perf_compat {

// ", name = value" for each field that is not zero, as in the header's list of events.
void append_attr(std::string& out, const perf_event_attr& attr, std::string_view equals = " = ");

// The same with a line for each field, as `perf record -vv` prints them.
void append_attr_lines(std::string& out, const perf_event_attr& attr);

}  // namespace branchline::perf_compat
