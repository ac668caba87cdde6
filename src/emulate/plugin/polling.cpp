#include "emulate/plugin/polling.h"

#include <poll.h>
#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <ctime>
#include <vector>

#include "emulate/plugin/descriptors.h"
#include "emulate/plugin/log.h"
#include "emulate/plugin/memory.h"

namespace branchline::emulate::plugin {
namespace {

using enum SystemCall;
using Kind = Condition::Kind;

// A call that has waited finds few. Of more, the first ones must do.
constexpr uint64_t kMostReported = 8;

// Each is a hash of an epoll descriptor and the user's data, above the descriptor that they mean.
// There is no lock, which a signal or a fork could leave held.
constexpr unsigned kSlotBits = 18;
constexpr uint64_t kDescriptorMask = (1 << 24) - 1;
std::array<std::atomic<uint64_t>, 1 << kSlotBits> interests;

uint64_t hash_of(int epoll, uint64_t data) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  return (data + (uint64_t(epoll) << 52) + 1) * kGoldenRatio & ~kDescriptorMask;
}

std::atomic<uint64_t>& slot_of(uint64_t hash) { return interests[hash >> (64 - kSlotBits)]; }

// An epoll_event is packed on x86-64 alone.
uint64_t event_size(const Call& call) { return call.architecture == &kX86 ? 12 : 16; }

uint64_t data_of_event(const Call& call, uint64_t event) {
  return read_value<uint64_t>(event + event_size(call) - sizeof(uint64_t)).value_or(0);
}

void send_found(int descriptor, bool is_readable) {
  const auto [in, out] = endpoint_of(descriptor);
  const Condition found = is_readable ? in : out ? Condition(Kind::kRoom, out.value()) : out;
  send(Notice::kFound, (found ? found : Kind::kOutside).word());
}

template <typename T>
std::vector<T> read_array(uint64_t address, uint64_t count) {
  std::vector<T> all(address != 0 ? count : 0);
  all.resize(read_memory(address, all.data(), all.size() * sizeof(T)) / sizeof(T));
  return all;
}

void send_polled(const Call& call, uint64_t count) {
  for (const pollfd& one : read_array<pollfd>(call.arguments[0], uint32_t(call.arguments[1]))) {
    if (one.revents == 0) continue;
    send_found(one.fd, (one.revents & ~(POLLOUT | POLLWRNORM)) != 0);
    if (--count == 0) return;
  }
}

void send_selected(const Call& call, uint64_t count) {
  const uint32_t limit = call.arguments[0];
  for (const bool is_readable : {true, false}) {
    const auto bits = read_array<uint8_t>(call.arguments[is_readable ? 1 : 2], (limit + 7) / 8);
    for (uint32_t descriptor = 0; descriptor < limit && descriptor / 8 < bits.size();
         ++descriptor) {
      if ((bits[descriptor / 8] >> descriptor % 8 & 1) == 0) continue;
      send_found(descriptor, is_readable);
      if (--count == 0) return;
    }
  }
}

void send_events(const Call& call, uint64_t count) {
  for (uint64_t index = 0; index < count; ++index) {
    const uint64_t event = call.arguments[1] + index * event_size(call);
    const uint64_t hash = hash_of(call.arguments[0], data_of_event(call, event));
    const uint64_t known = slot_of(hash).load(std::memory_order_relaxed);
    send_found((known & ~kDescriptorMask) == hash ? static_cast<int>(known & kDescriptorMask) : -1,
               (read_value<uint32_t>(event).value_or(0) & ~uint32_t{EPOLLOUT}) != 0);
  }
}

// A timeval is as large as a timespec. A null one never ends.
bool is_zero(uint64_t timeout) {
  const auto time = timeout != 0 ? read_value<timespec>(timeout) : std::nullopt;
  return time && time->tv_sec == 0 && time->tv_nsec == 0;
}

}  // namespace

bool polls(const Call& call) { return call.kind >= kPoll && call.kind <= kEpollWait2; }

bool may_wait(const Call& call) {
  switch (call.kind) {
    case kPoll: return static_cast<int>(call.arguments[2]) != 0;
    case kPpoll: return !is_zero(call.arguments[2]);
    case kSelect: return !is_zero(call.arguments[4]);
    case kEpollWait: return static_cast<int>(call.arguments[3]) != 0;
    default: return !is_zero(call.arguments[3]);
  }
}

void send_ready(const Call& call, uint64_t count) {
  count = std::min(count, kMostReported);
  if (call.kind == kPoll || call.kind == kPpoll) return send_polled(call, count);
  if (call.kind == kSelect) return send_selected(call, count);
  send_events(call, count);
}

void note_interest(const Call& call) {
  if (static_cast<int>(call.arguments[1]) == EPOLL_CTL_DEL) return;
  const uint64_t hash = hash_of(call.arguments[0], data_of_event(call, call.arguments[3]));
  slot_of(hash).store(hash | (call.arguments[2] & kDescriptorMask), std::memory_order_relaxed);
}

}  // namespace branchline::emulate::plugin
