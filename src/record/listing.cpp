#include "record/listing.h"

#include <utility>

#include "base/text.h"
#include "emulate/architecture.h"
#include "emulate/recorder.h"
#include "record/hardware.h"
#include "record/host.h"
#include "record/obstacles.h"
#include "record/opener.h"
#include "record/refusals.h"

namespace branchline::record {
namespace {

void append_words(std::string& out, std::string_view label, const std::vector<std::string>& words) {
  constexpr size_t kWidth = 100;
  if (words.empty()) return;
  std::string line = fmt::format("    {}:", label);
  for (const std::string& word : words) {
    if (line.size() + word.size() >= kWidth) out += std::exchange(line, "     ") + "\n";
    line += " " + printable(word);
  }
  out += line + "\n";
}

void append_details(std::string& out, const Pmu& pmu) {
  if (!pmu.cpus().empty()) append(out, "    {} has CPUs {}\n", pmu.name(), pmu.text("cpumask"));
  append_words(out, "terms", pmu.list("format"));
  append_words(out, "sinks", pmu.list("sinks"));
  std::vector<std::string> capabilities = pmu.list("caps");
  for (std::string& capability : capabilities) capability += "=" + pmu.text("caps/" + capability);
  append_words(out, "capabilities", capabilities);
}

void append_ordinary(std::string& out, uint32_t type, std::string_view kind) {
  std::vector<std::string> names;
  std::string refusal;
  for (Event& event : named_events(type)) {
    event.attr.sample_period = 1'000'000;
    if (const auto obstacle = why_refused(event); !obstacle) {
      names.push_back(event.name);
    } else if (refusal.empty()) {
      refusal = obstacle->cause + (obstacle->fix.empty() ? "" : "; " + obstacle->fix);
    }
  }
  append(out, "  {:<16}{}\n", kind, names.empty() ? "not available: " + refusal : "available");
  append_words(out, "events", names);
}

}  // namespace

std::string list_trace_hardware() {
  std::string out = "Trace hardware\n";
  for (const TraceHardware* hardware : kHardware) {
    const std::vector<Pmu> pmus = Pmu::matching(hardware->pmu);
    const std::optional<Obstacle> obstacle = find_obstacle(*hardware);
    const char* state = !obstacle      ? "available"
                        : pmus.empty() ? "not available: "
                                       : "present, but ";
    append(out, "  {:<16}{}: {}{}\n", fmt::format("{}{}", hardware->pmu, pmus.empty() ? "" : "//u"),
           hardware->title, state, obstacle ? printable(obstacle->cause) : "");
    if (obstacle && !obstacle->fix.empty()) append(out, "    fix: {}\n", obstacle->fix);
    for (const Pmu& pmu : pmus) append_details(out, pmu);
  }
  return out;
}

std::string list_events() {
  std::string out = list_trace_hardware();
  out += "\nEmulated trace (record --emulate)\n";
  for (const emulate::Architecture* architecture : emulate::kArchitectures) {
    const bool found = emulate::find_qemu(architecture->name).has_value();
    append(out, "  {:<16}{}\n", architecture->name,
           found ? "available" : "not available: install the package qemu-user");
  }

  out += "\nSampled events\n";
  append_ordinary(out, PERF_TYPE_HARDWARE, "hardware");
  append_ordinary(out, PERF_TYPE_SOFTWARE, "software");

  append(out,
         "\nLimits\n  {}\n  kernel.perf_event_paranoid is {}; this user may {}record whole CPUs\n",
         describe_memory_limits(), perf_setting("paranoid"), may_record_cpus() ? "" : "not ");
  return out;
}

}  // namespace branchline::record
