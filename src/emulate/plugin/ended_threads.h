#pragma once

#include "emulate/plugin/qemu.h"

namespace branchline::emulate::plugin {

// QEMU 7.2 keeps the processor of each thread that has ended, and searches them all to start the
// next. So a program's time would grow with the square of its threads.
void free_ended_threads(QemuPluginId id);

}  // namespace branchline::emulate::plugin
