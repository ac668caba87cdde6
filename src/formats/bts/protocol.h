#pragma once

// Intel's Branch Trace Store: a record of 24 bytes for each taken branch, without times.

#include <functional>
#include <memory>
#include <string>

#include "trace/decoder.h"

namespace branchline::formats::bts {

std::unique_ptr<trace::Protocol> make_protocol(uint64_t kernel_start);

// What a snapshot adds to the one before, whose end it may repeat.
Bytes remove_overlap(Bytes earlier, Bytes later);

// A buffer's records as perf dumps them. `line_done` may empty `out`.
void list_records(Bytes trace, std::string& out, const std::function<void()>& line_done);

}  // namespace branchline::formats::bts
