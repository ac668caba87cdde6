#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "emulate/channel.h"

// The plugin's end of the channel. Each function acts for the calling thread. Once the recorder
// has gone they discard what they are given, and the program runs on.
namespace branchline::emulate::plugin {

// Also tells the recorder that the program `name` starts. Throws Error.
void open_log(const std::string& channel_path, const std::string& name);
bool is_recording();

// Returns the block's place in the channel.
uint64_t store_block(const Block& block, std::span<const uint16_t> offsets);

// QEMU calls these for each block and each marked instruction.
void on_block(unsigned cpu, void* visit);
void on_mark(unsigned cpu, void* visit);

void send(Notice notice, uint64_t first = 0, uint64_t second = 0);
void send_name(Notice notice, const std::string& name);
// Sends kExit and gives the ring back.
void send_exit();
// In a new process: leaves the parent's ring for one of its own.
void send_forked(int32_t parent_tid);

// Unless the recorder knows the code at `address`, waits until it has noted its mapping.
void announce_code(Notice notice, uint64_t address);
void forget_code(AddressRange range);

// Whether one of those mappings was a jitdump.
bool has_jit_dump();
// Waits until the recorder has noted the real clocks, before the code at `address` runs.
void send_checkpoint(uint64_t address);

}  // namespace branchline::emulate::plugin
