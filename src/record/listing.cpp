#include "record/listing.h"

#include <utility>

#include "base/text.h"
#include "emulate/launch.h"
#include "record/hardware.h"
#include "record/host.h"
#include "record/opener.h"

namespace branchline::record {
namespace {

std::string why_missing(const TraceHardware& hardware, const std::string& cpuinfo) {
  const auto has_flag = [&](const char* flag) {
    return fmt::format(" {} ", field_of(cpuinfo, "flags")).find(flag) != std::string::npos;
  };
  const std::string_view vendor = field_of(cpuinfo, "vendor_id");
  if (&hardware == &kCoreSight || &hardware == &kArmSpe) {
    if (!vendor.empty()) return "this is not an Arm processor";
    return &hardware == &kCoreSight
               ? "no driver has found a trace unit; try 'modprobe -a coresight_etm4x "
                 "coresight_tmc coresight_trbe', and check that the firmware describes one"
               : "no driver has found it; try 'modprobe arm_spe_pmu', and boot with kpti=off";
  }
  if (vendor != "GenuineIntel") return "this is not an Intel processor";
  if (has_flag(&hardware == &kIntelPt ? " intel_pt " : " bts ")) {
    return "the processor has it, but the kernel has not enabled it (see dmesg)";
  }
  return has_flag(" hypervisor ") ? "this virtual machine does not pass it on"
                                  : "this processor lacks it";
}

// Empty if this user may open the event on a program of their own.
std::string why_refused(Event event) {
  event.attr.disabled = event.attr.exclude_kernel = event.attr.exclude_hv = 1;
  const int error = try_event(event.attr, 0, -1);
  return error == 0 ? "" : explain_refusal(event, error, false);
}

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

void append_trace_pmu(std::string& out, const Pmu& pmu, const TraceHardware& hardware) {
  const std::string name = pmu.name() + "//u";
  const std::string refusal = why_refused(parse_events({{name}}).front());
  append(out, "  {:<16}{}: {}\n", printable(name), hardware.title,
         refusal.empty() ? "available" : "present, but " + refusal);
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
    if (const std::string why = why_refused(event); why.empty()) {
      names.push_back(event.name);
    } else if (refusal.empty()) {
      refusal = why;
    }
  }
  append(out, "  {:<16}{}\n", kind, names.empty() ? "not available: " + refusal : "available");
  append_words(out, "events", names);
}

}  // namespace

std::string list_events() {
  std::string out = "Trace hardware\n";
  const std::string cpuinfo = read_text("/proc/cpuinfo");
  const std::vector<Pmu> pmus = Pmu::all();
  for (const TraceHardware* hardware : kHardware) {
    const size_t start = out.size();
    for (const Pmu& pmu : pmus) {
      if (find_hardware(pmu) == hardware) append_trace_pmu(out, pmu, *hardware);
    }
    if (out.size() != start) continue;
    append(out, "  {:<16}{}: not available: {}\n", hardware->pmu, hardware->title,
           why_missing(*hardware, cpuinfo));
  }

  out += "\nEmulated trace (record --emulate)\n";
  for (const emulate::Architecture* architecture : emulate::kArchitectures) {
    const bool found = !emulate::search_path(fmt::format("qemu-{}", architecture->name)).empty();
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
