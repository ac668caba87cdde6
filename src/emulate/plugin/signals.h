#pragma once

#include <cstdint>
#include <optional>

#include "emulate/plugin/guest.h"

// QEMU does not tell a plugin of signals. But a handler starts with a frame on its stack, and that
// says exactly where the thread was.
namespace branchline::emulate::plugin {

void add_handler(uint64_t address);
// Whether it has ever been one.
bool is_handler(uint64_t address);

struct Signal {
  int number;
  uint64_t address;  // of the instruction that it came before
  uint64_t stack;    // the stack pointer there
};

// Call it at the start of a handler. Nothing if the program has called the handler itself.
std::optional<Signal> take_signal(const Guest& guest);

}  // namespace branchline::emulate::plugin
