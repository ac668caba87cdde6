#pragma once

#include <cstdint>

#include "emulate/wait.h"

// Names the streams behind the program's descriptors, so that both ends arrive at the same name.
namespace branchline::emulate::plugin {

// Each is empty if no traced thread can be at the other end, as with a file or a timer.
struct Endpoint {
  Condition in;   // what a read waits for
  Condition out;  // what a write brings about
};

// `address` is that of a sockaddr in the program's memory, to which the call connects or sends.
Endpoint endpoint_of(int descriptor, uint64_t address = 0, uint64_t address_size = 0);
bool blocks(int descriptor);
bool takes_datagrams(int descriptor);

// `descriptors` is the address of the two that socketpair() has made.
void note_socket_pair(uint64_t descriptors);

// Tells the recorder of the streams that an exit closes, or else an exec.
void send_closings(bool is_exec);

}  // namespace branchline::emulate::plugin
