#include "query/kernel_events.h"

#include <map>

#include "base/text.h"
#include "perfdata/cursor.h"
#include "perfdata/thread_note.h"
#include "perfdata/trigger.h"

namespace branchline::query {
namespace {

using perfdata::NoteKind;

// By event: where its samples name the thread that is woken, if it is sched_waking.
std::map<const perfdata::Event*, size_t> wake_events(const perfdata::Recording& recording) {
  constexpr std::string_view kField = " pid;\toffset:";
  std::map<const perfdata::Event*, size_t> events;
  const auto& formats = recording.features().tracing_data.formats;
  for (const perfdata::Event& event : recording.events()) {
    const auto format = formats.find(event.attr.config);
    if (event.attr.type != PERF_TYPE_TRACEPOINT || format == formats.end() ||
        format->second.name != "sched_waking" || recording.is_swapped()) {
      continue;
    }
    std::string_view text = format->second.text;
    const size_t field = text.find(kField);
    if (field == text.npos) continue;
    text.remove_prefix(field + kField.size());
    if (const auto offset = parse_unsigned(text.substr(0, text.find(';'))))
      events[&event] = *offset;
  }
  return events;
}

// An interrupt is sampled as part of whichever thread it struck.
bool is_from_interrupt(Bytes tracepoint) {
  constexpr size_t kFlags = 2;
  constexpr uint8_t kHardOrSoft = 0x18;
  return (tracepoint[kFlags] & kHardOrSoft) != 0;
}

}  // namespace

void find_wakes(const Session& session, const std::function<void(const Wake&)>& visit) {
  if (session.recording() == nullptr) return;
  const perfdata::Recording& recording = *session.recording();
  const auto events = wake_events(recording);
  perfdata::FileCursor cursor(recording);
  while (const perfdata::Record* record = cursor.next()) {
    if (const auto note = read_thread_note(*record, NoteKind::kWoken)) {
      visit({note->head.tid, static_cast<int32_t>(note->value), recording.sample(*record).time});
    }
    if (record->type != perfdata::RecordType::kSample || events.empty()) continue;
    const perfdata::Sample sample = recording.sample(*record);
    const auto event = events.find(sample.event);
    if (event == events.end() || sample.raw.size() < sizeof(int32_t) ||
        event->second > sample.raw.size() - sizeof(int32_t)) {
      continue;
    }
    if (sample.tid > 0 && !is_from_interrupt(sample.raw)) {
      visit({load<int32_t>(&sample.raw[event->second]), sample.tid, sample.time});
    }
  }
}

std::vector<Death> deaths_in(const Session& session) {
  if (session.recording() == nullptr) return {};
  std::map<int32_t, Death> by_pid;
  perfdata::FileCursor cursor(*session.recording());
  while (const perfdata::Record* record = cursor.next()) {
    if (const auto note = read_thread_note(*record, NoteKind::kDied)) {
      const uint64_t time = session.recording()->sample(*record).time;
      by_pid[note->head.pid] = {note->head.pid, note->head.tid, static_cast<int>(note->value),
                                time != perfdata::Sample::kNoTime ? time : 0};
    }
    const auto trigger = perfdata::read_trigger(*record);
    if (trigger && trigger->cause == perfdata::Trigger::Cause::kCrash) {
      by_pid.try_emplace(trigger->pid, Death{trigger->pid, trigger->tid, trigger->signal, 0});
    }
  }
  std::vector<Death> deaths;
  deaths.reserve(by_pid.size());
  for (const auto& [pid, death] : by_pid) deaths.push_back(death);
  return deaths;
}

}  // namespace branchline::query
