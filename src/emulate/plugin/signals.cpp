#include "emulate/plugin/signals.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "emulate/plugin/registers.h"

namespace branchline::emulate::plugin {
namespace {

// QEMU sets uc_flags anew for each signal, and never reads it. This bit tells a handler's start
// from a later jump to it, and a new frame from what an old one left on the stack.
constexpr uint64_t kSeen = uint64_t{1} << 63;

// The latest ones. One that was replaced may still be about to run in another thread.
std::array<std::atomic<uint64_t>, 256> handlers;
std::atomic<size_t> handlers_added = 0;

std::optional<SignalFrame> new_frame_at(const Guest& guest, uint64_t stack) {
  const auto frame = guest.signal_frame(stack);
  return frame && (*frame->flags & kSeen) == 0 ? frame : std::nullopt;
}

}  // namespace

void add_handler(uint64_t address) {
  if (!is_handler(address)) handlers[handlers_added++ % handlers.size()] = address;
}

bool is_handler(uint64_t address) {
  const auto* end = handlers.cbegin() + std::min(handlers_added.load(), handlers.size());
  return std::find(handlers.cbegin(), end, address) != end;
}

std::optional<Signal> take_signal(const Guest& guest) {
  auto frame = new_frame_at(guest, read_register(guest.stack_pointer));
  if (!frame) return std::nullopt;
  *frame->flags |= kSeen;
  Signal signal{static_cast<int>(read_register(guest.first_argument)), frame->address,
                frame->stack};
  if (guest.align_signal_frame != nullptr) guest.align_signal_frame();
  // Of several signals at once, each but the first interrupts a handler that has not begun.
  while (is_handler(signal.address) && (frame = new_frame_at(guest, signal.stack))) {
    signal = {0, frame->address, frame->stack};
  }
  return signal;
}

}  // namespace branchline::emulate::plugin
