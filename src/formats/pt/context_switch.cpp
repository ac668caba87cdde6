#include "formats/pt/context_switch.h"

#include <algorithm>
#include <utility>

#include "symbols/image.h"

namespace branchline::formats::pt {
namespace {

Switches::iterator next_switch(Switches switches, const State& state) {
  return std::ranges::upper_bound(switches, state.time.horizon, {}, &trace::Switch::time);
}

// The record whose switch is under way, or null.
const trace::Switch* open_switch(Switches switches, const State& state) {
  const auto next = next_switch(switches, state);
  return next != switches.begin() && std::prev(next)->is_early ? &*std::prev(next) : nullptr;
}

}  // namespace

int32_t delayed_thread(const Setup& setup, Switches switches, trace::ThreadId first_thread,
                       const history::Memory& memory, State& state) {
  if (setup.config.switching_kernel == 0 || setup.request.quickness != 0) return -1;
  const history::File* kernel = memory.find_kernel(setup.config.switching_kernel).file;
  state.switch_address =
      kernel != nullptr ? setup.blocks.images().image(*kernel).switch_address() : 0;
  const trace::Switch* open = open_switch(switches, state);
  if (open == nullptr || state.switch_address == 0) {
    state.switch_made = 0;
    return -1;
  }
  if (!state.enabled || state.sync != Sync::kFollowing) state.switch_made = open->time;
  if (state.switch_made == open->time) return -1;
  state.switch_made = 0;
  return open == switches.data() ? first_thread.tid : std::prev(open)->thread.tid;
}

bool stop_delaying_switch(Switches switches, State& state) {
  if (state.switch_address == 0) return false;
  const trace::Switch* open = open_switch(switches, state);
  return open != nullptr && std::exchange(state.switch_made, open->time) != open->time;
}

bool reach_switch(Switches switches, State& state) {
  if (!state.time.started) return false;
  if (open_switch(switches, state) == nullptr) {
    const auto next = next_switch(switches, state);
    if (next == switches.end() || !next->is_early) return false;
    state.time.shown = state.time.horizon = next->time;
  }
  stop_delaying_switch(switches, state);
  return true;
}

}  // namespace branchline::formats::pt
