#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "emulate/channel.h"

// The plugin's end of the channel. Each function acts for the calling thread. Once the recorder
// has gone they discard what they are given, and the program runs on.
namespace branchline::emulate::plugin {

// Also tells the recorder, if it is still there, that the program `name` starts.
void open_log(const std::string& channel_name, const std::string& name);
bool is_recording();
// Whether open_log() would find the recorder now. The process may have given up its rights.
bool can_open_log(const std::string& channel_name);

// Returns the block's place in the channel, or 0 if there is no room.
uint64_t store_block(const Block& block, std::span<const uint16_t> offsets);
uint64_t address_of_visit(uint64_t visit);

// By inode, for all processes. The peer is 0 if it is not known.
void pair_sockets(uint32_t first, uint32_t second);
uint32_t peer_of_socket(uint32_t inode);

// Gives the thread a ring, unless it has one.
void join_log();
// The default model for a library would cost a call at each use.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local Ring* own_ring;

// Returns whether the recorder is still there.
bool wait_for_recorder(Ring& ring, uint64_t unread_words);

inline void put(Ring& ring, uint64_t word) {
  const uint64_t head = ring.head.load(std::memory_order_relaxed);
  ring.words[head % kRingWords] = word;
  ring.head.store(head + 1, std::memory_order_release);
  if ((head + 1) % kRingBatch == 0) [[unlikely]] {
    wait_for_recorder(ring, kRingWords - kRingBatch);
  }
}

// Logs the visit that has ended, and starts the next. The thread must have joined.
inline void replace_visit(uint64_t next) {
  Ring& ring = *own_ring;
  const uint64_t ended = ring.current;
  ring.current = next;
  if (ended != 0) put(ring, ended);
}

void send(Notice notice, uint64_t first = 0, uint64_t second = 0, uint64_t third = 0);
// Puts the message ahead of the visit in progress. Without one it sends nothing.
void send_before_visit(Notice notice, uint64_t first, uint64_t second, uint64_t third);
// Waits until the recorder has dealt with the message. Null if it has gone.
const Ring* ask(Notice notice, uint64_t first, uint64_t second, uint64_t third = 0);
void send_name(Notice notice, const std::string& name);
// Sends kExit and gives the ring back.
void send_exit(bool ends_process);
// In a new process: leaves the parent's ring for one of its own.
void send_forked(int32_t parent_tid);

}  // namespace branchline::emulate::plugin
