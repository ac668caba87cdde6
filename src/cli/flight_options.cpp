#include "cli/flight_options.h"

#include <climits>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "cli/duration.h"

namespace branchline::cli {
namespace {

using record::Settings;

record::Flight& flight_of(Settings& settings) {
  return settings.flight ? *settings.flight : settings.flight.emplace();
}

// The name may hold an '=' too, as an operator's does.
void add_slower(Settings& settings, std::string_view text) {
  const size_t equals = text.rfind('=');
  if (equals == text.npos || equals == 0) throw UsageError("write FUNCTION=DURATION");
  flight_of(settings).slower.emplace_back(text.substr(0, equals),
                                          parse_duration(text.substr(equals + 1)));
}

void parse_switch(record::SwitchOutput& switching, std::string_view list) {
  if (list.empty()) switching.on_signal = true;
  for (const std::string_view text : split(list, ',')) {
    if (text == "signal") {
      switching.on_signal = true;
    } else if (std::string_view("BKMG").find(text.back()) != text.npos) {
      switching.size = byte_count(text);
    } else if (std::string_view("smhd").find(text.back()) != text.npos) {
      switching.period = std::chrono::nanoseconds(parse_duration(text));
    } else {
      throw UsageError("write signal, a size such as 100M, or a time such as 30s");
    }
  }
}

}  // namespace

void add_flight_options(Options& options, Settings& settings) {
  options.value("trigger", "FUNCTION|FILE:LINE", "keep the newest trace whenever that runs",
                [&](auto name) {
                  if (name.empty()) throw UsageError("the function's name is empty");
                  flight_of(settings).places.emplace_back(name);
                });
  options.value("trigger-slower", "FUNCTION=DURATION",
                "the same whenever a call takes longer, as in serve=2ms",
                [&](auto text) { add_slower(settings, text); });
  options.repeatable("trigger");
  options.repeatable("trigger-slower");
  options.flag("trigger-crash", "the same when a process dies of a signal",
               [&] { flight_of(settings).crash = true; });
  options.value("keep", "N", "a file for each snapshot, and only the newest N (default: 32)",
                [&](auto text) { flight_of(settings).most_files = number(text, 1, INT_MAX); });

  options.flag("overwrite", "keep only the samples that fit in the rings", settings.overwrite);
  options.flag("tail-synthesize", "also list the threads and maps at the end of each file",
               settings.tail_synthesize);
  options.optional_value("switch-output", "WHEN",
                         "a new file on SIGUSR2, or at a size or time such as 100M or 30s",
                         [&](auto text) { parse_switch(settings.switch_output.emplace(), text); });
  options.value("switch-max-files", "N", "keep only the newest N of those",
                [&](auto text) { settings.switch_max_files = number(text, 0, INT_MAX); });
  options.value("max-size", "SIZE", "stop once the file has this size, as in 500M",
                [&](auto text) { settings.max_size = byte_count(text); });
  options.optional_value(
      "threads", "LAYOUT", "empty the rings on a thread for each cpu, core, package or numa node",
      [&](auto text) { settings.drain_threads = record::parse_thread_layout(text); });
}

void check_flight_options(Settings& settings) {
  using Use = std::pair<bool, const char*>;
  const auto exclude = [](Use one, std::initializer_list<Use> others) {
    for (const auto& [is_used, name] : others) {
      if (one.first && is_used) throw UsageError("{} and {} exclude each other", one.second, name);
    }
  };
  const Use pipe{settings.path == "-", "'-o -'"};
  const Use kcore{settings.kcore, "--kcore"};
  const Use switching{settings.switch_output.has_value(), "--switch-output"};
  const Use threads{!settings.drain_threads.empty(), "--threads"};
  exclude(switching, {pipe, kcore});
  exclude(threads, {pipe});
  if (settings.switch_max_files != 0 && !settings.switch_output) {
    throw UsageError("--switch-max-files needs --switch-output");
  }
  settings.tail_synthesize = settings.tail_synthesize || settings.overwrite;
  if (!settings.flight) return;

  exclude({true, "a flight recorder (--trigger, --keep)"},
          {pipe,
           kcore,
           switching,
           threads,
           {settings.overwrite, "--overwrite"},
           {settings.max_size != 0, "--max-size"}});
  if (!settings.snapshots) settings.snapshots.emplace();
  settings.timestamps = settings.timestamps || settings.times_calls();
}

}  // namespace branchline::cli
