#pragma once

#include "emulate/launch.h"
#include "emulate/plugin/guest.h"
#include "emulate/plugin/qemu.h"

namespace branchline::emulate::plugin {

// Logs system calls and what they do to threads, code and signal handlers, and keeps the programs
// that this one executes under the same emulator.
void watch_system_calls(QemuPluginId id, const Guest& guest_in_use, Emulator emulator_in_use,
                        const std::string& program);

}  // namespace branchline::emulate::plugin
