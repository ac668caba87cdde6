#include "view/function_panels.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "query/code/annotation.h"
#include "query/latency/explanation.h"

namespace branchline::view {
namespace {

using output::CompactJson;
using output::if_known;
using namespace query::latency;

const Measurements& measure(Range& range, Targets& targets, std::optional<Latency>& latency,
                            const Latency::Watcher& watcher) {
  const auto start = [&]() -> query::calls::Observer& {
    return latency.emplace(range.walk.functions(), targets, 1, watcher);
  };
  range.walk.run(start);
  if (targets.settle_ifuncs(range.walk)) range.walk.run(start);
  latency->finish();
  return latency->measurements();
}

// Its innermost frames.
void write_path(CompactJson& json, std::string_view key, const Path& path, const Names& names) {
  constexpr size_t kLongest = 12;
  json.objects(key, std::span(path).last(std::min(path.size(), kLongest)),
               [&](const query::calls::Function* function) { names.write(json, *function); });
}

void write_cause(CompactJson& json, const Cause& cause, const Timeline& timeline) {
  constexpr size_t kMostActivities = 3;
  write_path(json, "path", cause.path, timeline.names());
  json.member("calls", cause.calls);
  json.member("extra", cause.extra);
  json.objects("wakers", cause.wakers.activities | std::views::take(kMostActivities),
               [&](const Wakers::Activity& activity) {
                 write_path(json, "stack", activity.stack, timeline.names());
                 json.member("share", activity.share);
               });
  json.objects("examples", cause.slowest, [&](const SlowCall& slow) {
    json.member("tid", slow.call.tid);
    json.member("track", timeline.track_of(slow.call.tid).value_or(0));
    json.member("start", slow.call.start - timeline.zoom().start());
    json.member("end", slow.call.end - timeline.zoom().start());
  });
}

}  // namespace

std::string source_panel(Range& range, const Parameters& parameters) {
  using query::code::Annotation;
  using query::code::TimeUnit;
  constexpr size_t kMostRows = 5000;
  const query::calls::Function& function = range.function_named(parameters.text("function"));
  if (function.symbol == nullptr)
    throw Error("'{}' is no function with code of its own.", function.name);
  const Annotation annotation = query::code::annotate(range.session, range.session.options().filter,
                                                      *function.identity.image, *function.symbol);
  CompactJson json;
  json.member("binary", annotation.binary);
  json.member("instructions", annotation.instructions);
  json.member("unit", annotation.unit == TimeUnit::kNone     ? "none"
                      : annotation.unit == TimeUnit::kCycles ? "cycles"
                                                             : "ns");
  json.member("is_newer", std::ranges::any_of(annotation.lines, &Annotation::Line::is_newer));
  json.member("left_out", annotation.rows.size() - std::min(annotation.rows.size(), kMostRows));
  json.objects("lines", annotation.lines | std::views::take(kMostRows),
               [&](const Annotation::Line& line) {
                 json.member("line", &line - annotation.lines.data());
                 json.member("file", line.file);
                 json.member("number", line.number);
                 json.member("text", line.text);
                 json.member("count", line.count);
                 json.member("time", line.time);
               });
  json.objects(
      "rows", annotation.rows | std::views::take(kMostRows), [&](const Annotation::Row& row) {
        const auto decided = static_cast<double>(row.taken + row.not_taken);
        json.member("line", row.line);
        json.member("address", fmt::format("{:x}", row.address));
        json.member("text", row.target_name.empty()
                                ? row.text
                                : fmt::format("{} <{}>", row.text, row.target_name));
        json.member("count", row.count);
        json.member("time", row.time);
        json.member("taken", if_known(row.is_conditional && decided != 0,
                                      static_cast<double>(row.taken) / std::max(decided, 1.0)));
      });
  return json.finish();
}

std::string latency_panel(Range& range, const Parameters& parameters) {
  Targets targets(parameters.text("function"));
  std::optional<Latency> latency;
  const Measurements& measured = measure(range, targets, latency, {});
  const Distribution& durations = measured.durations;
  CompactJson json;
  json.member("calls", durations.count());
  json.member("left_out", measured.incomplete + measured.uncertain);
  json.member("least", durations.least());
  json.member("mean", durations.mean());
  for (const auto& [name, thousandths] : {std::pair("median", 500), {"p99", 990}, {"most", 1000}}) {
    json.member(name, durations.percentile(thousandths));
  }
  json.objects("bars", durations.bins(), [&](const Distribution::Bin& bin) {
    json.member("from", bin.from);
    json.member("to", bin.to - 1);
    json.member("count", bin.count);
  });
  return json.finish();
}

std::string explanation_panel(Range& range, const Parameters& parameters) {
  constexpr size_t kMostCauses = 12;
  const Choice choice{
      .least = parameters.number("least"), .most = parameters.number("most"), .examples = 8};
  Cause usual;  // explain() leaves out the calls that are no slower than the median
  const auto note = [&](const Call& call, const Costs& /*costs*/, const Blockage& /*longest*/) {
    const auto is_it = [&](const SlowCall& one) {
      return one.call.start == call.start && one.call.tid == call.tid;
    };
    if (call.duration >= choice.least && call.duration <= choice.most &&
        usual.slowest.size() < choice.examples && std::ranges::none_of(usual.slowest, is_it)) {
      usual.slowest.push_back({call});
    }
  };
  Targets targets(parameters.text("function"));
  std::optional<Latency> latency;
  std::vector<Cause> causes =
      explain(range.session, range.walk, targets, measure(range, targets, latency, note), choice)
          .causes;
  causes.resize(std::min(causes.size(), kMostCauses));
  if (causes.empty() && !usual.slowest.empty()) causes.push_back(usual);
  range.adopt_names();
  CompactJson json;
  json.objects("causes", causes,
               [&](const Cause& cause) { write_cause(json, cause, range.timeline); });
  return json.finish();
}

}  // namespace branchline::view
