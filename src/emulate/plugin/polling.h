#pragma once

#include <cstdint>

#include "emulate/plugin/system_call_numbers.h"

// The calls that wait for any of several descriptors: poll, select and epoll_wait.
namespace branchline::emulate::plugin {

bool polls(const Call& call);
// Whether its timeout lets it wait. Ask before the call, which may change that.
bool may_wait(const Call& call);
// Tells the recorder what the call has found ready.
void send_ready(const Call& call, uint64_t count);

// After an epoll_ctl, since epoll_wait gives only the data that was registered there.
void note_interest(const Call& call);

}  // namespace branchline::emulate::plugin
