#include "cli/record_options.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/links.h"
#include "base/text.h"
#include "cli/flight_options.h"
#include "cli/sample_options.h"
#include "cli/terminal.h"
#include "record/hardware.h"
#include "record/host.h"
#include "record/owners.h"

namespace branchline::cli {
namespace {

using record::Settings;

uint64_t parse_pages(std::string_view text) {
  if (text.empty()) return 0;
  const uint64_t page = record::page_size();
  const uint64_t pages = (byte_count(text, page) + page - 1) / page;
  if (!std::has_single_bit(pages)) {
    print_message(fmt::format("rounding a ring of {} pages up to {}", pages, std::bit_ceil(pages)));
  }
  return std::bit_ceil(pages);
}

record::RingSizes parse_rings(std::string_view text) {
  const size_t comma = text.find(',');
  if (text.empty() || comma == text.size() - 1) throw UsageError("a size is missing");
  return {parse_pages(text.substr(0, comma)),
          comma == text.npos ? 0 : parse_pages(text.substr(comma + 1))};
}

int32_t parse_clock(std::string_view text) {
  constexpr std::pair<std::string_view, int32_t> kClocks[] = {
      {"mono", CLOCK_MONOTONIC},    {"monotonic", CLOCK_MONOTONIC},
      {"raw", CLOCK_MONOTONIC_RAW}, {"monotonic_raw", CLOCK_MONOTONIC_RAW},
      {"real", CLOCK_REALTIME},     {"realtime", CLOCK_REALTIME},
      {"boot", CLOCK_BOOTTIME},     {"boottime", CLOCK_BOOTTIME}};
  if (const auto id = parse_unsigned(text); id && *id <= INT_MAX) return static_cast<int32_t>(*id);
  std::string name(trim(text));
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  if (name.starts_with("clock_")) name.erase(0, name.find('_') + 1);
  for (const auto& [known, id] : kClocks) {
    if (known == name) return id;
  }
  throw UsageError("the clocks are mono, raw, real and boot");
}

void add_event_options(Options& options, Settings& settings) {
  options.value("e,event", "EVENTS", "as in intel_pt/cyc/u or cpu-clock (default: the best trace)",
                [&](auto text) {
                  if (text.empty()) throw UsageError("the event is empty");
                  settings.events.push_back({std::string(text)});
                });
  options.value("filter", "FILTERS",
                "trace only there, as in 'filter main @./program'; or a tracepoint's condition",
                [&](auto text) {
                  if (trim(text).empty()) throw UsageError("the filter is empty");
                  if (settings.events.empty()) settings.events.emplace_back();
                  settings.events.back().filters.emplace_back(text);
                });
  options.repeatable("event");
  options.repeatable("filter");
  options.value("F,freq", "HZ", "samples a second, or max (default: 4000)", [&](auto text) {
    settings.frequency =
        text == "max" ? record::perf_setting("max_sample_rate") : number(text, 1, INT_MAX);
  });
  options.value("c,count", "N", "a sample every N events",
                [&](auto text) { settings.period = number(text, 1, INT64_MAX); });
  options.flag("T,timestamp", "times in samples, also with --per-thread", settings.timestamps);
  options.value("k,clockid", "CLOCK", "the clock for samples; JIT compilers use mono",
                [&](auto text) { settings.clock = parse_clock(text); });
  options.flag("kcore", "record into a folder, with a copy of the kernel's code", settings.kcore);
  options.flag("sample-cpu", "the CPU in each sample", settings.sample_cpu);
  options.flag("switch-events", "record context switches", [&] { settings.switch_events = true; });
  options.flag("no-switch-events", "do not, even for a trace",
               [&] { settings.switch_events = false; });
  options.flag("no-bpf-event", "do not record BPF programs", [&] { settings.bpf_events = false; });
}

void add_target_options(Options& options, Settings& settings) {
  options.value("p,pid", "LIST", "these running processes",
                [&](auto list) { add_ids(settings.processes, list, 1); });
  options.value("t,tid", "LIST", "these running threads",
                [&](auto list) { add_ids(settings.threads, list, 1); });
  options.flag("a,all-cpus", "all that runs", settings.all_cpus);
  options.value("C,cpu", "LIST", "all that runs on these CPUs; when emulating, the simulated CPUs",
                [&](auto list) {
                  std::set<int32_t> cpus(settings.cpus.begin(), settings.cpus.end());
                  for (const int32_t cpu : record::parse_cpus(list)) cpus.insert(cpu);
                  settings.cpus.assign(cpus.begin(), cpus.end());
                });
  options.value("u,uid", "USER", "this user's running processes", settings.user);
  options.value("G,cgroup", "LIST", "with -a or -C: only in this cgroup, or in one for each event",
                [&](std::string_view list) {
                  for (size_t start = 0, end = 0; start <= list.size(); start = end + 1) {
                    end = std::min(list.find(',', start), list.size());
                    settings.cgroups.emplace_back(list.substr(start, end - start));
                  }
                });
  options.flag("per-thread", "a buffer for each thread, not each CPU", settings.per_thread);
  options.flag("i,no-inherit", "leave out new threads and children", settings.no_inherit);
}

void add_mode_options(Options& options, Settings& settings) {
  options.value("m,mmap-pages", "DATA[,AUX]", "ring sizes, in pages or as in 4M (default: 512K,4M)",
                [&](auto text) { settings.rings = parse_rings(text); });
  options.optional_value("S,snapshot", "[e][SIZE]",
                         "keep only the newest trace, on SIGUSR2; with e, also at the end",
                         [&](std::string_view text) {
                           const bool at_exit = text.starts_with('e');
                           text.remove_prefix(at_exit ? 1 : 0);
                           settings.snapshots = {at_exit, text.empty() ? 0 : byte_count(text)};
                         });
  options.optional_value("aux-sample", "SIZE", "trace in each sample (default: 4K)",
                         [&](auto text) {
                           settings.aux_sample_size =
                               std::min<uint64_t>(byte_count(text.empty() ? "4K" : text), INT_MAX);
                         });
  options.value("control", "fifo:IN[,ACK]",
                "obey enable, disable, snapshot, stop; also fd:IN[,ACK]", settings.control);
  options.value("D,delay", "MS", "start later; with -1, on the command enable", [&](auto text) {
    settings.delay = text == "-1" ? -1 : static_cast<int>(number(text, 0, INT_MAX));
  });
}

// The first option that the emulator cannot honour, or null.
const char* kernel_only_option(const Settings& settings) {
  const bool filtered = !settings.events.empty() && !settings.events[0].filters.empty();
  const std::pair<bool, const char*> uses[] = {
      {!settings.user.empty(), "--uid"},
      {!settings.cgroups.empty(), "--cgroup"},
      {settings.levels == Settings::Levels::kKernel, "--all-kernel"},
      {settings.branch_filter != 0, "--branch-filter"},
      {settings.data_addresses, "--data"},
      {settings.physical_addresses, "--phys-data"},
      {settings.weights, "--weight"},
      {!settings.processes.empty(), "--pid"},
      {!settings.threads.empty(), "--tid"},
      {settings.all_cpus, "--all-cpus"},
      {settings.no_inherit, "--no-inherit"},
      {settings.frequency != 0, "--freq"},
      {settings.period != 0, "--count"},
      {settings.call_chains, "-g"},
      {settings.overwrite, "--overwrite"},
      {settings.tail_synthesize, "--tail-synthesize"},
      {settings.switch_output.has_value(), "--switch-output"},
      {settings.max_size != 0, "--max-size"},
      {!settings.drain_threads.empty(), "--threads"},
      {settings.aux_sample_size != 0, "--aux-sample"},
      {!settings.control.empty() && !settings.snapshots, "--control"},
      {settings.delay != 0, "--delay"},
      {settings.clock.has_value(), "--clockid"},
      {settings.kcore, "--kcore"},
      {filtered, "--filter"}};
  for (const auto& [used, name] : uses) {
    if (used) return name;
  }
  return nullptr;
}

// A series of files is named after the output and takes its name away, which /dev/null and
// /dev/stdout must keep.
void require_plain_name(const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (!follow_links(path) || (fs::exists(path, error) && !fs::is_regular_file(path, error))) {
    throw UsageError("the files of a series are named after -o, and {} is no file", path);
  }
}

}  // namespace

void RecordOptions::add_to(Options& options) {
  options.overridable("output");
  options.flag("emulate", "run the program under QEMU, whatever the hardware", emulate);
  options.flag("noise", "emulate, with made-up interrupts, preemption and migration", noise);
  options.value("sysroot", "DIR", "the loader and libraries of an emulated program", sysroot);
  add_event_options(options, settings);
  add_sample_options(options, settings);
  add_target_options(options, settings);
  add_mode_options(options, settings);
  add_flight_options(options, settings);
  options.flag("buildid-mmap", "build IDs in the records of maps (the default)",
               [&] { settings.build_ids = true; });
  options.flag("buildid-all", "the build IDs of all mapped files in the header too",
               [&] { settings.build_ids = settings.all_build_ids = true; });
  options.flag("B,no-buildid", "no build IDs",
               [&] { settings.build_ids = settings.all_build_ids = false; });
  options.flag("N,no-buildid-cache", "keep no copies of the binaries in ~/.debug",
               [&] { settings.fills_cache = false; });
  options.flag("q,quiet", "no closing line", quiet);
  options.flag("v,verbose", "twice: print each attr and each fallback", [&] { ++verbosity; });
}

void RecordOptions::check() {
  const auto exclusive = [](bool both, const char* names) {
    if (both) throw UsageError("{} exclude each other", names);
  };
  if (!settings.user.empty()) {
    exclusive(settings.attaches() || !settings.cpus.empty(), "--uid and -p, -t or --cpu");
    settings.all_cpus = false;  // which perf's -u implies
    settings.processes = record::processes_of_user(settings.user);
  }
  if (!settings.cgroups.empty() && !settings.is_cpu_wide()) {
    throw UsageError("--cgroup needs whole CPUs (-a or --cpu)");
  }
  const bool on_cpus = settings.all_cpus || !settings.cpus.empty();
  exclusive(on_cpus && settings.per_thread, "whole CPUs (-a, --cpu) and --per-thread");
  exclusive(on_cpus && settings.attaches(), "whole CPUs (-a, --cpu) and -p or -t");
  exclusive(settings.kcore && settings.path == "-", "--kcore and '-o -'");
  exclusive(settings.frequency != 0 && settings.period != 0, "--freq and --count");
  if (settings.command.empty() && !on_cpus && !settings.attaches()) {
    throw UsageError("no program to record, and no -p, -t, -a or -C");
  }
  if (settings.delay < 0 && settings.control.empty()) {
    throw UsageError("--delay=-1 needs --control");
  }
  check_flight_options(settings);
  if (settings.flight || settings.switch_output) require_plain_name(settings.path);
  if (verbosity >= 2) settings.log = [](const auto& text) { std::fputs(text.c_str(), stderr); };
}

bool RecordOptions::choose_source(Warnings& warnings) {
  if (settings.events.empty()) settings.events.emplace_back();
  const std::string& event = settings.events[0].text;
  if (event.empty() && settings.events.size() > 1) throw UsageError("--filter must follow its -e");
  const bool asked = emulate || noise || !sysroot.empty();
  const std::string pmu = event.substr(0, event.find('/'));
  const bool stands_in = (pmu == "intel_pt" || pmu == "cs_etm") && !record::Pmu::find(pmu);
  if (!asked && !stands_in && (!event.empty() || record::choose_default_trace(settings))) {
    return false;
  }
  const std::string lack = "this machine has no trace hardware" + (stands_in ? " for " + pmu : "");

  if (const char* option = kernel_only_option(settings)) {
    if (asked) throw UsageError("{} does not work with --emulate", option);
    throw Error(
        "{} (see 'branchline list'), and {} does not work with emulation; for samples, use "
        "-e cpu-clock",
        lack, option);
  }
  if (settings.command.empty()) throw UsageError("no program to emulate");
  if (settings.events.size() > 1) throw UsageError("only one event can be emulated");
  if (!settings.snapshots && (settings.rings.data != 0 || settings.rings.aux != 0)) {
    warnings.add("-m has no effect on emulation, which loses nothing for want of room");
  }
  if (!asked) print_message(lack + ": emulating; times are simulated");
  return true;
}

}  // namespace branchline::cli
