#include "trace/timeline.h"

#include <algorithm>

namespace branchline::trace {

void Timeline::add(uint64_t time, history::Moment moment) {
  while (!entries_.empty() && entries_.back().time >= time) entries_.pop_back();
  entries_.push_back({time, moment});
}

history::Moment Timeline::moment_at(uint64_t time) const {
  const auto after = std::partition_point(entries_.begin(), entries_.end(),
                                          [&](const Entry& entry) { return entry.time <= time; });
  return after == entries_.begin() ? 0 : std::prev(after)->moment;
}

uint64_t Timeline::time_of(history::Moment moment) const {
  const auto found = std::partition_point(
      entries_.begin(), entries_.end(), [&](const Entry& entry) { return entry.moment < moment; });
  return found == entries_.end() ? kEndOfTime : found->time;
}

Timeline::Attribution Timeline::attribute(const Stream& stream, std::span<const Switch> switches,
                                          const Span& span, uint64_t time, int32_t tid) const {
  ThreadId owner = span.owner;
  history::Moment moment = span.moment;
  uint64_t next_switch = kEndOfTime;
  int32_t cpu = std::max(stream.cpu, span.cpu);
  if (!timeless_) {
    const auto after = std::partition_point(switches.begin(), switches.end(),
                                            [&](const Switch& one) { return one.time <= time; });
    owner = after == switches.begin() ? stream.first_thread : std::prev(after)->thread;
    if (after != switches.begin()) cpu = std::max(cpu, std::prev(after)->cpu);
    if (after != switches.end()) next_switch = after->time;
    moment = moment_at(time);
  }
  if (tid != -1 && tid != owner.tid) owner = {-1, tid};
  const history::Thread thread = history_.thread(owner.pid, owner.tid, moment);
  return {{thread, cpu, span.epoch, moment},
          timeless_ ? kEndOfTime : std::min(next_switch, time_of(thread.valid_until))};
}

}  // namespace branchline::trace
