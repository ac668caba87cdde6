// Leaving frames without a return, and hiding those of which trace cannot tell whether it did.

#include <algorithm>

#include "query/calls/tracker.h"

namespace branchline::query::calls {

// False if no frame is of the function in which the transfer lands.
bool Tracker::unwind(const Transfer& transfer) {
  Tracked& thread = *running_;
  size_t size = frames_after(transfer, true);
  if (size != 0 && frames()[size - 1].jump_target != transfer.to) {
    pop_to(size);  // an exception lands in the innermost frame that catches it
    return true;
  }
  const bool saw_setjmp = size != 0;
  const Landing::Fits fits = [&](size_t frame) {
    const Frame& one = frames()[frame - 1];
    return one.function == transfer.function && (!saw_setjmp || one.jump_target == transfer.to ||
                                                 one.has_more_jump_targets || one.is_inherited);
  };
  for (size = frames().size(); size != 0 && !fits(size);) --size;
  if (size == 0) return false;
  Landing landing = with_rivals(size, fits);

  Stack& stack = thread.stack;
  const LongJumpKey key{thread.key, thread.instructions};
  if (pass_.known != nullptr) {
    const auto found = pass_.known->long_jumps.find(key);
    const LongJump known = found != pass_.known->long_jumps.end() ? found->second : LongJump();
    if (known.outermost) {
      const size_t outermost = std::max<ptrdiff_t>(ptrdiff_t(size) + *known.outermost, 1);
      stack.outermost_in_doubt = std::min(stack.outermost_in_doubt, outermost);
    } else if (known.deeper != 0 && known.deeper < size && fits(size - known.deeper)) {
      landing = {size - known.deeper};
    }
    if (stack.outermost_in_doubt == Doubt::kNone) landing = {landing.frame};
  }
  if (!stack.doubt.is_open()) stack.first_landing = {key, size};
  land_in(landing);
  if (thread.selected && !stack.veil.empty() && landing.has_rivals()) ++unknown_landings_;
  return true;
}

// The rivals are frames of the same function. The search leaves marks, so that many jumps near the
// top of a deep stack do not each go through all of it.
Landing Tracker::with_rivals(size_t frame, const Landing::Fits& fits) {
  std::vector<Frame>& all = frames();
  const Function* function = all[frame - 1].function;
  size_t below = frame - 1;
  while (below != 0 && all[below - 1].function != function &&
         all[below - 1].not_below != function->index) {
    --below;
  }
  if (below == 0 || all[below - 1].function != function) {
    for (size_t at = below; at < frame - 1; ++at) all[at].not_below = function->index;
    return {frame};
  }
  Landing landing{frame, below, 1};
  landing.keep_rivals(fits);
  return landing;
}

void Tracker::pop_to(size_t size) {
  if (size >= running_->stack.in_doubt) return cut_back(size);
  if (size == 0) return land_in({});
  const Function* function = frames()[size - 1].function;
  land_in(
      with_rivals(size, [&](size_t frame) { return frames()[frame - 1].function == function; }));
}

void Tracker::land_in(const Landing& landing) {
  Doubt& doubt = running_->stack.doubt;
  if (landing.has_rivals() || (doubt.is_open() && landing.frame <= doubt.frame())) {
    doubt.land(landing);
    return follow_doubt(landing.frame);
  }
  cut_back(landing.frame);
}

// False if neither the top frame nor a rival of it returns there.
bool Tracker::return_in_doubt(const Transfer& transfer) {
  Stack& stack = running_->stack;
  const size_t size = stack.doubt.take_return([&](size_t frame) {
    return frame == 1 ? stack.base == Stack::Base::kUnknown &&
                            stack.frames[0].function == stack.frames.back().function
                      : stack.frames[frame - 1].return_address == transfer.to;
  });
  if (size == 0) return false;
  follow_doubt(size);
  replace_top(transfer, false);
  return true;
}

void Tracker::cut_back(size_t size) {
  while (frames().size() > size) pop_certain(Edge::kCall);
  if (size == 0) return;
  frames().back().stub_return = 0;
  frames().back().thunk = Thunk::kNone;
}

// Cuts the stack back to `size` frames after a change to its doubt, and moves the veil.
void Tracker::follow_doubt(size_t size) {
  Tracked& thread = *running_;
  Stack& stack = thread.stack;
  if (pass_.noted != nullptr) note_doubt(stack);
  if (pass_.is_only()) stack.outermost_in_doubt = stack.doubt.outermost();
  stack.in_doubt = stack.doubt.frame();
  Veil veil;
  if (stack.outermost_in_doubt < stack.in_doubt) {
    veil = {stack.outermost_in_doubt - 1, stack.in_doubt - 1};
  }
  if (!stack.doubt.is_open()) {
    stack.doubt = {};
    stack.outermost_in_doubt = Doubt::kNone;
  }

  while (frames().size() > std::max(size, stack.veil.to)) pop_certain(Edge::kCall);
  if (!veil.empty() || !stack.veil.empty()) {
    const size_t from = std::min(veil.empty() ? SIZE_MAX : veil.from,
                                 stack.veil.empty() ? SIZE_MAX : stack.veil.from);
    thread.moves_veil = true;
    hide_from(thread, from);
    frames().resize(std::max(size, from));
    stack.veil = veil;
    show_from(thread, from, Edge::kCut);
    thread.moves_veil = false;
  }
  cut_back(size);
}

// The stack may be lost at any moment, so the note is always what holds if it ends here.
void Tracker::note_doubt(const Stack& stack) {
  const auto& [key, frame] = stack.first_landing;
  const Doubt& doubt = stack.doubt;
  if (doubt.outermost() != Doubt::kNone) {
    pass_.noted->long_jumps[key] = {.outermost = ptrdiff_t(doubt.outermost()) - ptrdiff_t(frame)};
  } else if (doubt.deeper() != 0) {
    pass_.noted->long_jumps[key] = {.deeper = doubt.deeper()};
  } else {
    pass_.noted->long_jumps.erase(key);
  }
}

}  // namespace branchline::query::calls
