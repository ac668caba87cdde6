#pragma once

#include <string>

#include "emulate/launch.h"
#include "emulate/plugin/system_call_numbers.h"

namespace branchline::emulate::plugin {

// For execve and execveat. QEMU would run the new program natively, so we get there first. If this
// returns, QEMU makes the call itself: it fails as it should, or the program runs untraced and the
// recorder says so. `own_program` is what /proc/self/exe stands for.
void follow_exec(const Call& call, const Emulator& emulator, const std::string& own_program);

}  // namespace branchline::emulate::plugin
