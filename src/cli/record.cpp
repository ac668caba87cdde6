#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/text.h"
#include "base/wording.h"
#include "cli/commands.h"
#include "cli/output_file.h"
#include "cli/record_options.h"
#include "cli/terminal.h"
#include "emulate/recorder.h"
#include "files/build_id_cache.h"
#include "output/marks/marks.h"
#include "record/flight/emulated.h"
#include "record/opener.h"
#include "record/recorder.h"

namespace branchline::cli {
namespace {

constexpr const char* kRecordUsage =
    "usage: branchline record [OPTIONS] [-- PROGRAM [ARGUMENTS]]\n\n"
    "Records with this machine's trace hardware, or samples with the events that -e names.\n"
    "Without either, or with --emulate, it runs the program under QEMU and writes every branch it\n"
    "takes: as Intel PT for x86-64, and as CoreSight ETMv4 for AArch64.\n"
    "Emulated terms of intel_pt: cyc, cyc_thresh=N, defer_tips, long_tnt, mtc=0, mtc_period=N,\n"
    "noretcomp, psb_period=N, tsc=0. Of cs_etm: contextid, cycacc, retstack, timestamp, @SINK.\n"
    "'branchline list' shows the hardware's own.";

struct Summary {
  std::string contents;
  uint64_t file_size;
  std::string remarks;
  int wait_status;
};

std::string remarks_on(const record::Kept& kept) {
  std::string text;
  if (kept.deleted != 0) append(text, ", the oldest {} deleted", counted(kept.deleted, "file"));
  if (kept.passed_over != 0) {
    append(text, ", {} too soon after another to get a file", counted(kept.passed_over, "trigger"));
  }
  return text;
}

void announce_files(record::Settings& settings) {
  if (settings.flight) {
    settings.flight->on_kept = [](const std::string& file, const perfdata::Trigger& trigger) {
      print_message(fmt::format("kept {}: {}", file, output::marks::reason_text(trigger)));
    };
  }
  if (settings.switch_output) {
    settings.switch_output->on_finished = [](const auto& file) { print_message("wrote " + file); };
  }
}

std::string destination_of(const record::Settings& settings) {
  if (settings.flight || settings.switch_output) return settings.path + ".*";
  return settings.path == "-" ? "standard output" : settings.path;
}

Summary record_emulated(const RecordOptions& options, Warnings& warnings) {
  constexpr int32_t kHighestCpu = 511;
  const record::Settings& settings = options.settings;
  emulate::Request request{.command = settings.command,
                           .event = settings.events[0].text,
                           .sysroot = options.sysroot,
                           .cpus_given = !settings.cpus.empty(),
                           .needs_cpus = settings.sample_cpu};
  request.file.path = settings.path;
  request.file.per_thread = settings.per_thread;
  request.file.noise = options.noise;
  request.file.needs_times = settings.timestamps || settings.switch_events == true;
  request.file.switch_records = settings.switch_events.value_or(true);
  request.file.compression_level = settings.compression_level;
  if (settings.log) {
    request.file.on_event = [&](const auto& attr) { settings.log(record::attr_text(attr)); };
  }
  request.file.build_ids = settings.build_ids;
  const files::BuildIdCache cache;
  if (settings.fills_cache && cache.has_home()) {
    // At once, since simulated time does not notice.
    request.file.on_binary = [&](const emulate::Mapping& mapping) {
      std::string id(mapping.build_id.begin(), mapping.build_id.end());
      id.resize(std::min<size_t>(id.size(), perfdata::kBuildIdSize));
      const Descriptor file(open(mapping.source.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
      cache.keep_binary(mapping.path, id, file.get(), warnings);
    };
  }
  request.file.command_line = settings.command_line;
  if (request.cpus_given) {
    if (settings.cpus.back() > kHighestCpu) throw UsageError("--cpu: at most {}", kHighestCpu);
    request.file.cpus.assign(settings.cpus.begin(), settings.cpus.end());
  }
  std::optional<record::EmulatedFlight> flight;
  if (settings.snapshots) request.file.keeper = &flight.emplace(settings, warnings);
  const emulate::Outcome outcome = emulate::record(request, warnings);
  if (flight) {
    const record::Kept& kept = flight->totals();
    return {fmt::format("{} of trace in {}", counted(kept.trace_bytes, "byte"),
                        counted(kept.snapshots, "snapshot")),
            kept.file_size, ", simulated times" + remarks_on(kept), outcome.wait_status};
  }
  return {fmt::format("{} instructions of {}", outcome.instructions,
                      counted(outcome.threads, "thread")),
          outcome.file_size, ", simulated times", outcome.wait_status};
}

Summary record_from_kernel(const record::Settings& settings, Warnings& warnings) {
  const auto [totals, wait_status, reached_max_size] = record::record(settings, warnings);
  Summary summary{.file_size = totals.file_size, .wait_status = wait_status.value_or(0)};
  const bool streams_trace =
      totals.trace_bytes != 0 || (totals.traced && (settings.snapshots || totals.samples == 0));
  if (streams_trace) summary.contents = counted(totals.trace_bytes, "byte") + " of trace";
  if (settings.snapshots) {
    summary.contents += (streams_trace ? " in " : "") + counted(totals.snapshots, "snapshot");
  }
  if (!settings.flight && (!streams_trace || totals.samples != 0)) {
    summary.contents +=
        (summary.contents.empty() ? "" : " and ") + counted(totals.samples, "sample");
  }
  append(summary.remarks, ", {} lost", counted(totals.lost_records, "record"));
  if (totals.traced) append(summary.remarks, ", {}", totals.trace_losses.text());
  if (totals.lost_records + totals.trace_losses.truncations + totals.trace_losses.collisions != 0) {
    summary.remarks += "; try larger rings (-m) or a lower rate";
  }
  summary.remarks += remarks_on(totals) + (reached_max_size ? "; stopped at --max-size" : "");
  return summary;
}

}  // namespace

int record_command(Arguments arguments, Warnings& warnings) {
  constexpr uint64_t kHighestLevel = 22;
  RecordOptions recording;
  record::Settings& settings = recording.settings;
  settings.command_line = {"branchline"};
  settings.command_line.insert(settings.command_line.end(), arguments.begin(), arguments.end());

  Options options(kRecordUsage);
  options.value("o,output", "FILE", "the recording, or - for a pipe (default: perf.data)",
                settings.path);
  options.optional_value(
      "z,compression-level", "N", "compress all but trace (default: 1)", [&](auto level) {
        settings.compression_level =
            level.empty() ? 1 : static_cast<int>(number(level, 0, kHighestLevel));
      });
  recording.add_to(options);
  settings.command = options.parse(arguments);
  recording.check();
  if (!recording.quiet) announce_files(settings);
  refuse_terminal(settings.path);
  refuse_to_displace(settings.path, settings.command);

  const Summary summary = recording.choose_source(warnings)
                              ? record_emulated(recording, warnings)
                              : record_from_kernel(settings, warnings);
  const bool killed = WIFSIGNALED(summary.wait_status);
  const int signal = WTERMSIG(summary.wait_status);
  if (killed && !recording.quiet) {
    print_message(
        fmt::format("the program was ended by signal {} ({})", signal, strsignal(signal)));
  }
  if (!recording.quiet) {
    print_message(fmt::format("recorded {} to {} ({:.3f} MB{})", summary.contents,
                              destination_of(settings), summary.file_size / 1e6, summary.remarks));
  }
  return killed ? 128 + signal : WEXITSTATUS(summary.wait_status);  // as a shell would give it
}

}  // namespace branchline::cli
