#pragma once

#include <cstdint>

#include "emulate/plugin/system_call_numbers.h"

// Finds out whether a system call waited, how long and for what.
namespace branchline::emulate::plugin {

// Tells the recorder that the thread makes `call`, and starts to measure it.
void begin_call(const Call& call);
// Tells the recorder how it went.
void end_call(const Call& call, int64_t result, bool is_vfork);

}  // namespace branchline::emulate::plugin
