#include "perfdata/trigger.h"

#include "base/text.h"
#include "perfdata/recorder_notes.h"
#include "perfdata/writer.h"

namespace branchline::perfdata {
namespace {

// The name follows.
struct Stored {
  NoteHead head;
  Trigger::Cause cause{};
  int32_t signal = 0;
  uint64_t start = 0;
  uint64_t time = 0;
};

}  // namespace

Payload body_of(const Trigger& trigger) {
  constexpr size_t kLongestName = 4096;
  const Stored stored{.head = {.pid = trigger.pid, .tid = trigger.tid, .kind = NoteKind::kTrigger},
                      .cause = trigger.cause,
                      .signal = trigger.signal,
                      .start = trigger.start,
                      .time = trigger.time};
  return Payload().add(stored).add_name(std::string_view(trigger.name).substr(0, kLongestName));
}

std::optional<Trigger> read_trigger(const Record& record) {
  const auto stored = read_note<Stored>(record);
  if (!stored || stored->head.kind != NoteKind::kTrigger || stored->cause > Trigger::Cause::kUser)
    return std::nullopt;
  return Trigger{.cause = stored->cause,
                 .signal = stored->signal,
                 .pid = stored->head.pid,
                 .tid = stored->head.tid,
                 .start = std::min(stored->start, stored->time),
                 .time = stored->time,
                 .name = std::string(text_of(record.body().rest().subspan(sizeof(Stored))))};
}

}  // namespace branchline::perfdata
