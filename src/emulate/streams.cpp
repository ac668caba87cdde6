#include "emulate/streams.h"

#include <algorithm>
#include <utility>

namespace branchline::emulate {
namespace {

// An untraced reader never tells what it has taken.
constexpr size_t kMostWrites = 4096;

}  // namespace

void Streams::begin_write(uint64_t stream, uint64_t call, Deed deed) {
  Stream& state = streams_[stream];
  state.is_idle = false;
  state.unread.push_back({call, deed});
}

void Streams::end_write(uint64_t stream, uint64_t call, uint64_t bytes) {
  const auto found = streams_.find(stream);
  if (found == streams_.end()) return;
  std::list<Write>& unread = found->second.unread;
  const auto latest = std::find_if(unread.rbegin(), unread.rend(),
                                   [&](const Write& write) { return write.call == call; });
  if (latest == unread.rend()) return;
  const auto write = std::prev(latest.base());
  write->size = bytes;
  if (bytes <= write->taken) {
    unread.erase(write);
  } else if (unread.size() > kMostWrites && write != unread.begin() && std::prev(write)->size) {
    *std::prev(write)->size += bytes - write->taken;
    unread.erase(write);
  }
}

void Streams::signal(uint64_t stream, Deed deed) {
  Stream& state = streams_[stream];
  state.is_idle = false;
  state.signalled_at = std::min(state.signalled_at.value_or(deed), deed);
}

std::optional<Deed> Streams::first_signal(uint64_t stream, bool takes) {
  const auto found = streams_.find(stream);
  if (found == streams_.end()) return std::nullopt;
  std::optional<Deed>& deed = found->second.signalled_at;
  return takes ? std::exchange(deed, std::nullopt) : deed;
}

void Streams::close(uint64_t stream, Deed deed) {
  Stream& state = streams_[stream];
  state.is_idle = false;
  state.closed_at = std::max(state.closed_at.value_or(deed), deed);
}

std::optional<Deed> Streams::read(uint64_t stream, uint64_t bytes) {
  const auto found = streams_.find(stream);
  if (found == streams_.end() || found->second.unread.empty()) return std::nullopt;
  std::list<Write>& unread = found->second.unread;
  Deed deed = unread.front().deed;
  while (bytes != 0 && !unread.empty()) {
    Write& write = unread.front();
    deed = std::max(deed, write.deed);
    const uint64_t taken = write.size ? std::min(bytes, *write.size - write.taken) : bytes;
    bytes -= taken;
    write.taken += taken;
    if (write.taken == write.size) unread.pop_front();
  }
  return deed;
}

std::optional<Deed> Streams::closed_at(uint64_t stream) const {
  const auto found = streams_.find(stream);
  return found != streams_.end() ? found->second.closed_at : std::nullopt;
}

void Streams::forget_idle() {
  for (auto entry = streams_.begin(); entry != streams_.end();) {
    entry = std::exchange(entry->second.is_idle, true) ? streams_.erase(entry) : std::next(entry);
  }
}

}  // namespace branchline::emulate
