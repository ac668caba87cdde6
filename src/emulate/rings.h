#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "emulate/channel.h"

namespace branchline::emulate {

struct RingReader {
  // Takes the words up to the first message, or at least one, and returns their number.
  std::function<size_t(Ring&, std::span<const uint64_t>)> on_visits;
  std::function<void(Ring&, const Message&)> on_message;
};

// Takes what is in the rings now, with the messages of all threads in the order of their sending.
void read_rings(Channel& channel, const RingReader& reader);

}  // namespace branchline::emulate
