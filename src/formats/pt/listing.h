#pragma once

#include <functional>
#include <string>

#include "base/bytes.h"

namespace branchline::formats::pt {

// A buffer's packets as perf dumps them. `line_done` may empty `out`.
void list_packets(Bytes trace, std::string& out, const std::function<void()>& line_done);

}  // namespace branchline::formats::pt
