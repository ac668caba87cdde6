#pragma once

// Newer QEMUs give the program a vDSO. It is in no file, so no decoder could read it, and all it
// does is to make system calls. So the program is not told of it, and makes them itself.

#include <elf.h>

#include <cstdint>

namespace branchline::emulate::plugin {

void hide_vdso(Elf64_auxv_t* auxiliary_vector);

// Such code is still reached on AArch64, where signal handlers return to it.
bool is_in_vdso(uint64_t address);

}  // namespace branchline::emulate::plugin
