#pragma once

#include <cstdint>

#include "emulate/plugin/guest.h"

// The calling thread's registers, at the start of a block or in a system call.
//
// QEMU 9 and later show them to plugins. Older ones do not, but their generated code keeps the
// address of the processor's state in one host register, and the general registers lead that state.
namespace branchline::emulate::plugin {

// `state` is that host register's value in a call from generated code.
void note_processor_state(void* state);

// 0 if QEMU does not tell.
uint64_t read_register(const Register& which);

// Only the faults of QEMU 7 and 8 need this, so it is for those alone.
bool can_write_registers();
void write_register(const Register& which, uint64_t value);

}  // namespace branchline::emulate::plugin
