#pragma once

#include <span>

#include "history/history.h"
#include "input/source_options.h"
#include "trace/stream.h"

namespace branchline::input {

// For trace that comes without records: adds a process of one thread, with the images as its maps.
// Throws UsageError if an image lacks an address.
trace::ThreadId add_bare_process(std::span<const RawImage> images, history::History& history);

}  // namespace branchline::input
