#include "perfdata/trigger.h"

#include "base/text.h"
#include "perfdata/writer.h"

namespace branchline::perfdata {
namespace {

constexpr uint64_t kTag = 0x2172656767697274;  // "trigger!"

// It starts as an EmulationNote does. The name follows.
struct Stored {
  int32_t pid = 0;
  int32_t tid = 0;
  uint64_t count = 0;
  uint64_t id = 0;
  uint64_t tag = kTag;
  uint64_t perfs_id = 0;
  Trigger::Cause cause{};
  int32_t signal = 0;
  uint64_t start = 0;
  uint64_t time = 0;
};

}  // namespace

Payload body_of(const Trigger& trigger) {
  constexpr size_t kLongestName = 4096;
  const Stored stored{.pid = trigger.pid,
                      .tid = trigger.tid,
                      .cause = trigger.cause,
                      .signal = trigger.signal,
                      .start = trigger.start,
                      .time = trigger.time};
  return Payload().add(stored).add_name(std::string_view(trigger.name).substr(0, kLongestName));
}

std::optional<Trigger> read_trigger(const Record& record) {
  if (record.type != RecordType::kRead) return std::nullopt;
  const Bytes body = record.body().rest();
  if (body.size() < sizeof(Stored)) return std::nullopt;
  const auto stored = load<Stored>(body.data());
  if (stored.tag != kTag || stored.cause > Trigger::Cause::kUser) return std::nullopt;
  return Trigger{.cause = stored.cause,
                 .signal = stored.signal,
                 .pid = stored.pid,
                 .tid = stored.tid,
                 .start = std::min(stored.start, stored.time),
                 .time = stored.time,
                 .name = std::string(text_of(body.subspan(sizeof stored)))};
}

}  // namespace branchline::perfdata
