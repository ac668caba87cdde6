#pragma once

#include <cstdint>

#include "emulate/channel.h"

// Tells the recorder of each mapping once, before its code runs. The thread waits meanwhile.
namespace branchline::emulate::plugin {

void watch_code();

// The program has mapped `range`, with these arguments of mmap.
void note_mapping(AddressRange range, int protection, int flags, int descriptor, uint64_t offset);
void forget_mapping(AddressRange range);

// Announces the code at `address`, unless the recorder knows it.
void announce_code(uint64_t address);
// The same for the address that the thread is about to execute.
void announce_next_code(uint64_t address);

// Whether one of those mappings was a jitdump.
bool has_jit_dump();

}  // namespace branchline::emulate::plugin
