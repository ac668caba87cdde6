#pragma once

#include <cstdint>
#include <span>

#include "emulate/channel.h"
#include "emulate/plugin/guest.h"
#include "emulate/plugin/qemu.h"

// What runs at the start of each block: it logs the visit, and now and then looks at registers.
namespace branchline::emulate::plugin {

void watch_visits(const Guest& guest_in_use);

struct StoredBlock {
  uint64_t address;
  uint64_t place;  // in the channel, or 0 if nothing is being recorded
  bool switches_stack;
  std::span<const uint16_t> marks;
};
void instrument(QemuBlock* translated, const StoredBlock& block);

// From now on a visit to `address` may be a signal.
void watch_handler(uint64_t address);
// From now on the recorder hears of each call. The function must not have run yet.
void watch_function(const WatchedFunction& function);
// From now on a stack may pass from one thread to another.
void watch_stack_switches();
// Where QEMU answers the system call in progress with ENOSYS, the program gets `result`.
void replace_missing_call(int64_t result);

}  // namespace branchline::emulate::plugin
