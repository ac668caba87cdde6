#include "emulate/rings.h"

#include <algorithm>
#include <queue>
#include <vector>

#include "base/error.h"

namespace branchline::emulate {
namespace {

struct Unread {
  Ring* ring;
  uint64_t head;
  Message next{};

  bool operator<(const Unread& other) const { return next.ticket() > other.next.ticket(); }
};

// Returns whether a whole message has come next.
bool run_to_message(Unread& unread, const RingReader& reader) {
  Ring& ring = *unread.ring;
  uint64_t tail = ring.tail;
  const auto word = [&](uint64_t ahead) { return ring.words[(tail + ahead) % kRingWords]; };
  while (tail < unread.head && (word(0) & Message::kFlag) == 0) {
    const uint64_t index = tail % kRingWords;
    tail += reader.on_visits(
        ring, {&ring.words[index], std::min(unread.head - tail, kRingWords - index)});
    ring.tail.store(tail, std::memory_order_release);
  }
  if (tail + Message::kWords > unread.head) return false;
  unread.next = {word(0), word(1), word(2), word(3)};
  return true;
}

}  // namespace

void read_rings(Channel& channel, const RingReader& reader) {
  if (channel.closed) return;  // threads no longer wait for room
  // Every earlier message is now in its ring, or else its sender has done nothing since.
  const uint64_t ticket_limit = channel.next_ticket;
  std::vector<Unread> active;
  for (Ring& ring : std::span(channel.rings, std::min<uint32_t>(channel.rings_used, kMaxThreads))) {
    const uint64_t head = ring.head;
    if (head - ring.tail > kRingWords) throw Error("the program overwrote the recorder's memory");
    if (head != ring.tail) active.push_back({&ring, head});
  }
  std::priority_queue<Unread> queue;
  for (Unread& unread : active) {
    if (run_to_message(unread, reader)) queue.push(unread);
  }
  while (!queue.empty() && queue.top().next.ticket() < ticket_limit) {
    Unread first = queue.top();
    queue.pop();
    const uint64_t after = first.ring->tail + Message::kWords;
    reader.on_message(*first.ring, first.next);

    first.ring->tail = after;  // only now: the sender may be waiting for an answer
    if (run_to_message(first, reader)) queue.push(first);
  }
  for (const Unread& unread : active) unread.ring->drained.ring();
}

}  // namespace branchline::emulate
