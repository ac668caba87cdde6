#include "output/marks/marks.h"

#include <array>
#include <cstring>
#include <string_view>

#include "base/text.h"
#include "output/json.h"
#include "query/marks.h"

namespace branchline::output::marks {
namespace {

using perfdata::Trigger;
using Cause = Trigger::Cause;

constexpr std::array<std::string_view, 6> kCauses = {"place", "slower",  "crash",
                                                     "end",   "program", "user"};

std::string signal_text(int signal) {
  if (signal == 0) return "a signal";
  return fmt::format("signal {} ({})", signal, strsignal(signal));
}

}  // namespace

std::string reason_text(const Trigger& trigger) {
  const std::string name = printable(trigger.name);
  switch (trigger.cause) {
    case Cause::kPlace: return fmt::format("{} ran in thread {}", name, trigger.tid);
    case Cause::kSlowCall:
      return fmt::format("{} took {} (--tid {} --time {})", name,
                         duration_text(trigger.time - trigger.start, Clock::kReal), trigger.tid,
                         window_text(trigger.start, trigger.time));
    case Cause::kCrash:
      return fmt::format("process {} died of {}", trigger.pid, signal_text(trigger.signal));
    case Cause::kEnd:
      if (trigger.pid == -1) return "the recording ended";
      return fmt::format("process {} ended, and the kernel does not say how", trigger.pid);
    case Cause::kProgram: return fmt::format("thread {} asked for a snapshot", trigger.tid);
    case Cause::kUser: break;
  }
  return "a snapshot was asked for";
}

engine::Statistics write_text(query::Session& session, const Write& write) {
  std::string text;
  for (const Trigger& trigger : query::triggers_of(session)) {
    append(text, "# kept because {}\n", reason_text(trigger));
  }
  const engine::Statistics statistics = query::find_marks(session, [&](const query::Mark& mark) {
    append_right(text, mark.thread.comm, 16);
    append(text, " {:>7} ", mark.thread.tid);
    if (mark.time != 0) append(text, "{}: ", seconds_text(mark.time));
    append(text, "{}\n", mark.number);
    write_if_large(text, write);
  });
  write(text);
  return statistics;
}

engine::Statistics write_json(query::Session& session, const Write& write) {
  engine::Statistics statistics;
  CompactJson json;
  json.member("times", clock_name(query::calls::clock_of(session.source())));
  json.objects("triggers", query::triggers_of(session), [&](const Trigger& trigger) {
    json.member("cause", kCauses[static_cast<size_t>(trigger.cause)]);
    json.member("name", if_known(!trigger.name.empty(), trigger.name));
    json.member("signal", if_known(trigger.signal != 0, trigger.signal));
    json.member("pid", if_known(trigger.pid != -1, trigger.pid));
    json.member("tid", if_known(trigger.tid != -1, trigger.tid));
    json.member("start", if_known(trigger.start != 0, trigger.start));
    json.member("time", if_known(trigger.time != 0, trigger.time));
  });
  json.array("marks", [&] {
    statistics = query::find_marks(session, [&](const query::Mark& mark) {
      json.element([&] {
        json.member("number", mark.number);
        json.member("time", if_known(mark.time != 0, mark.time));
        json.member("pid", mark.thread.pid);
        json.member("tid", mark.thread.tid);
        json.member("comm", mark.thread.comm);
      });
    });
  });
  write(json.finish());
  return statistics;
}

}  // namespace branchline::output::marks
