#pragma once

#include <string>

namespace branchline::record {

// The text of `branchline list`: what this machine can record, or why it cannot.
std::string list_events();
// Its first part.
std::string list_trace_hardware();

}  // namespace branchline::record
