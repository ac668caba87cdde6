#pragma once

#include <cstdint>

// A JIT compiler stamps its dump with a real clock, while the recording's time is simulated. QEMU
// translates new code after its stamp and before it runs, so that is where the two are tied.
namespace branchline::emulate::plugin {

// Call it for each block that QEMU translates. It does nothing until the program maps a jitdump.
void checkpoint_if_new(uint64_t address);

}  // namespace branchline::emulate::plugin
