#pragma once

#include "formats/pt/walker.h"

// perf's "sync_switch". The kernel writes the record of a context switch a little before it makes
// the switch. Where its code can be walked, the thread changes at the branch into __switch_to.
namespace branchline::formats::pt {

using Switches = std::span<const trace::Switch>;  // around the state's time

// The thread that still runs although a record has named the next, or -1.
int32_t delayed_thread(const Setup& setup, Switches switches, trace::ThreadId first_thread,
                       const history::Memory& memory, State& state);

// Each returns whether the thread may have changed.
// Trace that begins after the record has no branch to wait for.
bool stop_delaying_switch(Switches switches, State& state);
// If the trace's time is still before the record's, it moves up to that.
bool reach_switch(Switches switches, State& state);

}  // namespace branchline::formats::pt
