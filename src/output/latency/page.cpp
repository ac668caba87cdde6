#include "output/latency/page.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "output/latency/causes.h"
#include "output/latency/summary.h"

namespace branchline::output::latency {
namespace {

using namespace query::latency;

constexpr std::string_view kStart = R"html(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
  :root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif; }
  body { max-width: 64em; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere; }
  h1 { margin: 0; font-size: 24px; }
  h2 { margin: 1.6em 0 .5em; font-size: 18px; }
  h3 { margin: 0; font-size: 15px; }
  p { margin: .5em 0; }
  code, td { font: 13px/1.6 ui-monospace, monospace; }
  table { margin: .8em 0; border-collapse: collapse; }
  th, td { padding: 0 1.2em 0 0; text-align: right; white-space: nowrap; }
  th, .faint { font-weight: normal; opacity: .65; }
  th { font-size: 13px; }
  .wide { width: 100%; text-align: left; white-space: normal; }
  .bar { height: 12px; min-width: 2px; border-radius: 2px; background: #8fa8c8; }
  .slow { background: #e5793b; }
  section { margin: 1em 0; padding: 1em 1.2em .4em; border: 1px solid #8885; border-radius: 8px; }
  .path code:last-child { padding: 2px 5px; border-radius: 4px; background: #e5793b44; }
</style>
)html";

std::string escaped(std::string_view text) {
  std::string out;
  for (const char letter : printable(text)) {
    if (std::string_view("<>&\"'").find(letter) != text.npos) {
      append(out, "&#{};", static_cast<int>(letter));
    } else {
      out += letter;
    }
  }
  return out;
}

std::string name_of(const CauseWording& words, std::string_view name) {
  return fmt::format("<code title=\"{}\">{}</code>", escaped(name), escaped(words.shortened(name)));
}

std::string path_of(const CauseWording& words, const Path& path, bool below_function) {
  std::string out;
  for (const std::string_view name : words.names_in(path, below_function)) {
    out.append(out.empty() ? "" : " › ").append(name_of(words, name));
  }
  return "<span class=path>" + out + "</span>";
}

// Slow calls are few, so the bars are logarithmic.
void append_histogram(std::string& out, const Distribution& durations,
                      const Explanation& explanation, Clock clock) {
  uint64_t shortest = UINT64_MAX;
  uint64_t longest = 0;
  for (const Cause& cause : explanation.causes) {
    shortest = std::min(shortest, cause.shortest);
    longest = std::max(longest, cause.longest);
  }
  out += "<table><tr><th>from<th>to<th>calls<th class=wide>on a logarithmic scale\n";
  for (const auto& [from, to, count] : durations.bins()) {
    append(out, "<tr><td>{}<td>{}<td>{}<td class=wide>", duration_text(from, clock),
           duration_text(to, clock), count);
    if (count == 0) continue;
    // The bar in which the slow calls begin is mostly ordinary ones, unless it is their only one.
    const bool is_slow = from <= longest && (from >= shortest || to > longest);
    append(out, "<div class=\"bar{}\" style=\"width:{:.1f}%\"></div>\n", is_slow ? " slow" : "",
           100 * std::log1p(count) / std::log1p(durations.count()));
  }
  out += "</table>\n";
}

void append_cause(std::string& out, const CauseWording& words, std::string_view function,
                  const Cause& cause, Clock clock) {
  append(out, "<section><h3>{}</h3>\n<p>{}{}{}\n", words.size_of(cause), words.share_of(cause),
         path_of(words, cause.path, true), CauseWording::remark_on(cause));
  if (cause.wakers.waits != 0) append(out, "<p>{}\n", escaped(words.wakers_of(cause)));
  for (const auto& [stack, share] : cause.wakers.activities) {
    append(out, "<p>{:.0f}% {}\n", 100 * share, path_of(words, stack, false));
  }
  out += "<table><tr>";
  for (const std::string_view column : CauseWording::kColumns) append(out, "<th>{}", column);
  out += "<th class=wide>path\n";
  for (const Difference& row : cause.differences) {
    out += "<tr>";
    for (const std::string& figure : words.figures_of(row)) append(out, "<td>{}", figure);
    append(out, "<td class=wide style=\"padding-left:{}em\">{}\n", row.path.size(),
           name_of(words, row.path.empty() ? function : row.path.back()->name));
  }
  out += "</table>\n<table class=faint>";
  for (const SlowCall& slow : cause.slowest) {
    append(out, "<tr><td>{}<td class=wide>{}\n", duration_text(slow.call.duration, clock),
           words.whereabouts(slow));
  }
  out += "</table></section>\n";
}

}  // namespace

std::string as_page(std::string_view function, std::string_view input, const Measurements& measured,
                    const Explanation& explanation, Clock clock) {
  const CauseWording words(function, explanation, clock);
  std::string out(kStart);
  append(out, "<title>Latency of {0}</title>\n</head>\n<body>\n<h1>Latency of {0}</h1>\n",
         escaped(function));
  append(out, "<p class=faint>{}: {}\n", escaped(input), count_of_calls(measured, clock));
  if (measured.durations.count() != 0) {
    append(out, "<p style=\"white-space:pre-wrap\">{}\n", percentiles(measured.durations, clock));
    append_histogram(out, measured.durations, explanation, clock);
  }
  append(out, "<h2>{}</h2>\n", words.headline());
  for (const Cause& cause : words.shown_causes()) append_cause(out, words, function, cause, clock);
  append(out, "<p>{}\n</body>\n</html>\n", words.rest());
  return out;
}

}  // namespace branchline::output::latency
