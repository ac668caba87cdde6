#include "output/latency/causes.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/text.h"

namespace branchline::output::latency {
namespace {

using namespace query::latency;

constexpr size_t kMostCauses = 10;

Path functions_in(const Explanation& explanation) {
  Path all;
  const auto add = [&all](const Path& path) { all.insert(all.end(), path.begin(), path.end()); };
  for (const Cause& cause : explanation.causes) {
    add(cause.path);
    for (const Difference& row : cause.differences) add(row.path);
    for (const Wakers::Activity& activity : cause.wakers.activities) add(activity.stack);
  }
  return all;
}

std::vector<std::string_view> full_names(const Path& path, std::string_view first = {}) {
  std::vector<std::string_view> names;
  if (!first.empty()) names.push_back(first);
  for (const query::calls::Function* function : path) names.emplace_back(function->name);
  return names;
}

std::string path_text(const CauseWording& words, const Path& path, bool below_function) {
  std::string text;
  for (const std::string_view name : words.names_in(path, below_function)) {
    text.append(text.empty() ? "" : " > ").append(words.shortened(name));
  }
  return text;
}

void append_row(std::string& out, const auto& cells, size_t depth, std::string_view name) {
  append(out, "   {:>11} {:>11} {:>11} {:>8} {:>7}  {:{}}{}\n", cells[0], cells[1], cells[2],
         cells[3], cells[4], "", 2 * depth, name);
}

double rounded(double value) { return std::round(value * 1e3) / 1e3; }

void add_differences(IndentedJson& json, std::string_view function,
                     std::span<const Difference> rows) {
  json.objects("differences", rows, [&](const Difference& row) {
    json.member("path", full_names(row.path, function));
    json.member("slowest", row.time);
    json.member("typical", row.median_time);
    json.member("calls", static_cast<uint64_t>(std::llround(row.calls)));
    json.member("typical_calls", row.median_calls);
  });
}

void add_cause(IndentedJson& json, std::string_view function, const Cause& cause, Clock clock) {
  json.member("path", full_names(cause.path, function));
  json.member("calls", cause.calls);
  json.member("min", cause.shortest);
  json.member("max", cause.longest);
  json.member("extra", cause.extra);
  json.member("extra_in_path", cause.extra_in_path);
  add_differences(json, function, cause.differences);
  json.objects("wakers", cause.wakers.threads, [&](const Wakers::Thread& thread) {
    json.member("tid", thread.tid);
    json.member("comm", if_known(!thread.comm.empty(), thread.comm));
  });
  json.objects("waker_stacks", cause.wakers.activities, [&](const Wakers::Activity& activity) {
    json.member("stack", full_names(activity.stack));
    json.member("share", rounded(activity.share));
  });
  json.objects("slowest", cause.slowest, [&](const SlowCall& slow) {
    add_call(json, slow.call, clock);
    json.member("waker", if_known(slow.waker != 0, slow.waker));
    json.member("marks", slow.marks);
    json.member("mark_before", slow.mark_before);
  });
}

}  // namespace

CauseWording::CauseWording(std::string_view function, const Explanation& explanation, Clock clock)
    : function_(function),
      explanation_(explanation),
      clock_(clock),
      names_(functions_in(explanation)) {}

std::span<const Cause> CauseWording::shown_causes() const {
  return std::span(explanation_.causes).first(std::min(explanation_.causes.size(), kMostCauses));
}

std::string CauseWording::rest() const {
  if (explanation_.causes.size() <= kMostCauses) return {};
  uint64_t extra = explanation_.extra;
  for (const Cause& cause : shown_causes()) extra -= cause.extra;
  return fmt::format("{:.0f}% of all extra time has {}, which --json lists.",
                     percent(extra, explanation_.extra),
                     counted(explanation_.causes.size() - kMostCauses, "other cause"));
}

std::string CauseWording::headline() const {
  if (!explanation_.median) {
    return "There is no other call to compare with. Without filters, --call N explains one call.";
  }
  const Choice& choice = explanation_.choice;
  const std::string median = duration_text(explanation_.median->duration, clock_);
  const std::string least = duration_text(choice.least, clock_);
  if (choice.around) {
    return explanation_.causes.empty()
               ? fmt::format("That call is no slower than the median call, of {}.", median)
               : fmt::format("One call against the median call, of {}.", median);
  }
  if (explanation_.causes.empty()) {
    return fmt::format("No call is slow: none took {} or more, and more than the median, {}.",
                       least, median);
  }
  return fmt::format("{} of {} or more against the median call, of {}: {}.",
                     counted(explanation_.calls, "slow call"), least, median,
                     counted(explanation_.causes.size(), "cause"));
}

std::string CauseWording::size_of(const Cause& cause) const {
  const std::string shortest = duration_text(cause.shortest, clock_);
  const std::string longest = duration_text(cause.longest, clock_);
  return fmt::format("{} of {}, with {:.1f}% of all extra time", counted(cause.calls, "call"),
                     shortest == longest ? longest : shortest + " to " + longest,
                     percent(cause.extra, explanation_.extra));
}

std::string CauseWording::share_of(const Cause& cause) const {
  return fmt::format("{:.0f}% of the extra time is in ", percent(cause.extra_in_path, cause.extra));
}

std::string_view CauseWording::remark_on(const Cause& cause) {
  const std::vector<Difference>& rows = cause.differences;
  const auto row = std::ranges::find(rows, cause.path, &Difference::path);
  const bool is_own = row != rows.end() && !row->is_new &&
                      (cause.path.empty() || cause.path.back()->is_code()) &&
                      (row + 1 == rows.end() || row[1].path.size() <= cause.path.size());
  return is_own ? " itself, or in code inlined there (see --inline)" : "";
}

std::string CauseWording::wakers_of(const Cause& cause) const {
  constexpr size_t kMostThreads = 4;
  const Wakers& wakers = cause.wakers;
  if (wakers.waits == 0) return {};
  if (wakers.threads.empty()) {
    return "What ended the wait is unknown: a timer, a device, or a thread that was not recorded.";
  }
  std::string text = "Woken by ";
  for (size_t at = 0; at < std::min(wakers.threads.size(), kMostThreads); ++at) {
    const auto& [tid, comm] = wakers.threads[at];
    append(text, "{}{} {}", at == 0 ? "" : ", ", comm.empty() ? "thread" : comm, tid);
  }
  if (wakers.threads.size() > kMostThreads) {
    append(text, " and {} more", wakers.threads.size() - kMostThreads);
  }
  if (wakers.unknown != 0) {
    append(text, " ({} of {} waits; the rest are unknown)", wakers.waits - wakers.unknown,
           wakers.waits);
  }
  return text + (wakers.activities.empty() ? "." : ", which meanwhile was in:");
}

std::string CauseWording::whereabouts(const SlowCall& slow) const {
  std::string text = options_for(slow.call, clock_);
  if (slow.mark_before) append(text, "  (after mark {})", *slow.mark_before);
  if (slow.marks.empty()) return text;
  text += slow.marks.size() == 1 ? "  (mark" : "  (marks";
  for (const uint64_t mark : slow.marks) append(text, " {}", mark);
  return text + ')';
}

std::vector<std::string> CauseWording::figures_of(const Difference& row) const {
  return {'+' + duration_text(row.extra(), clock_), duration_text(row.time, clock_),
          row.is_new ? "-" : duration_text(row.median_time, clock_),
          fmt::format("{:.{}f}", row.calls, row.calls == std::floor(row.calls) ? 0 : 1),
          row.is_new ? "-" : std::to_string(row.median_calls)};
}

std::vector<std::string_view> CauseWording::names_in(const Path& path, bool below_function) const {
  constexpr ptrdiff_t kAtEachEnd = 6;
  std::vector<std::string_view> names = full_names(path, below_function ? function_ : "");
  if (std::ssize(names) > 2 * kAtEachEnd + 1) {
    names.erase(names.begin() + kAtEachEnd + 1, names.end() - kAtEachEnd);
    names[kAtEachEnd] = "...";
  }
  return names;
}

std::string options_for(const Call& call, Clock clock) {
  if (clock == Clock::kNone) {
    return fmt::format("--tid {}, from its instruction {}", call.tid, call.start);
  }
  return fmt::format("--tid {} --time {}", call.tid, window_text(call.start, call.end));
}

std::string causes_as_text(std::string_view function, const Explanation& explanation, Clock clock) {
  const CauseWording words(function, explanation, clock);
  std::string out = fmt::format("\n{}\n", words.headline());
  size_t number = 0;
  for (const Cause& cause : words.shown_causes()) {
    append(out, "\n{}. {}\n   {}{}{}\n", ++number, words.size_of(cause), words.share_of(cause),
           path_text(words, cause.path, true), CauseWording::remark_on(cause));
    if (cause.wakers.waits != 0) append(out, "   {}\n", words.wakers_of(cause));
    for (const auto& [stack, share] : cause.wakers.activities) {
      append(out, "   {:>5.0f}%  {}\n", 100 * share, path_text(words, stack, false));
    }
    out += '\n';
    append_row(out, CauseWording::kColumns, 0, "path");
    for (const Difference& row : cause.differences) {
      append_row(out, words.figures_of(row), row.path.size(),
                 words.shortened(row.path.empty() ? function : row.path.back()->name));
    }
    out += '\n';
    for (const SlowCall& slow : cause.slowest) {
      append(out, "   {:>11}  {}\n", duration_text(slow.call.duration, clock),
             words.whereabouts(slow));
    }
  }
  if (const std::string rest = words.rest(); !rest.empty()) append(out, "\n{}\n", rest);
  return out;
}

void add_call(IndentedJson& json, const Call& call, Clock clock) {
  json.member("duration", call.duration);
  json.member("tid", call.tid);
  json.member("time", if_known(clock != Clock::kNone, window_text(call.start, call.end)));
}

void add_causes(IndentedJson& json, std::string_view function, const Explanation& explanation,
                Clock clock) {
  const std::vector<Cause>& causes = explanation.causes;
  const auto worst = std::ranges::max_element(causes, {}, &Cause::longest);
  const bool has_any = worst != causes.end();
  json.member("cause", has_any ? std::optional(full_names(worst->path, function)) : std::nullopt);
  add_differences(json, function,
                  has_any ? std::span(worst->differences) : std::span<const Difference>());
  json.member("above", explanation.choice.least);
  json.member("slow_calls", explanation.calls);
  json.objects("causes", causes,
               [&](const Cause& cause) { add_cause(json, function, cause, clock); });
}

}  // namespace branchline::output::latency
