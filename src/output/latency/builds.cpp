#include "output/latency/builds.h"

#include "base/text.h"
#include "output/latency/summary.h"

namespace branchline::output::latency {

using query::fleet::Latencies;
using query::fleet::NamedLatency;

std::string builds_as_text(std::string_view function, const Latencies& latencies, Clock clock) {
  std::string out;
  for (const NamedLatency& one : named(latencies)) {
    const std::string& id = one.build.build_id;
    append(out, "{}== {}, {}, in {}\n\n", out.empty() ? "" : "\n", printable(one.build.long_name),
           id.empty() ? "no build ID" : "build ID " + hex_digits(id),
           counted(one.recordings, "recording"));
    out += as_text(function, one.measured, one.inlined_into, clock, nullptr, one.holders);
  }
  return out;
}

std::string builds_as_json(std::string_view function, const Latencies& latencies, Clock clock) {
  IndentedJson json;
  json.objects("builds", named(latencies), [&](const NamedLatency& one) {
    json.member("binary", one.build.long_name);
    json.member("build_id", if_known(!one.build.build_id.empty(), hex_digits(one.build.build_id)));
    json.member("recordings", one.recordings);
    add_members(json, function, one.measured, one.inlined_into, clock, one.holders);
  });
  return json.finish();
}

}  // namespace branchline::output::latency
