#include "perf_compat/records/header.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "perf_compat/records/attr_text.h"
#include "perf_compat/records/bpf_text.h"
#include "perf_compat/records/topology_text.h"
#include "perfdata/groups.h"

namespace branchline::perf_compat {
namespace {

using namespace perfdata;

constexpr uint64_t kSecond = 1'000'000'000;

std::string_view feature_name(Feature feature) {
  // clang-format off
  static constexpr std::array<std::string_view, static_cast<size_t>(Feature::kEnd)> kNames = {
      "", "TRACING_DATA", "BUILD_ID", "HOSTNAME", "OSRELEASE", "VERSION", "ARCH", "NRCPUS",
      "CPUDESC", "CPUID", "TOTAL_MEM", "CMDLINE", "EVENT_DESC", "CPU_TOPOLOGY", "NUMA_TOPOLOGY",
      "BRANCH_STACK", "PMU_MAPPINGS", "GROUP_DESC", "AUXTRACE", "STAT", "CACHE", "SAMPLE_TIME",
      "MEM_TOPOLOGY", "CLOCKID", "DIR_FORMAT", "BPF_PROG_INFO", "BPF_BTF", "COMPRESSED",
      "CPU_PMU_CAPS", "CLOCK_DATA", "HYBRID_TOPOLOGY", "PMU_CAPS"};
  // clang-format on
  return kNames.at(static_cast<size_t>(feature));
}

std::string local_time(std::time_t time, const char* format) {
  std::tm parts{};
  std::array<char, 64> text{};
  if (localtime_r(&time, &parts) != nullptr)
    std::strftime(text.data(), text.size(), format, &parts);
  return text.data();
}

std::string microseconds(uint64_t time) {
  return fmt::format("{}.{:06}", time / kSecond, time % kSecond / 1000);
}

void append_command_line(std::string& out, Fields& in) {
  out += "# cmdline : ";
  for (uint32_t count = in.u32(); count > 0; --count) {
    for (const char c : printable(in.sized_string())) {
      if (c == '\'') out += '\\';
      out += c;
    }
    out += ' ';
  }
  out += '\n';
}

void append_events(std::string& out, const std::vector<Event>& events) {
  for (const Event& event : events) {
    append(out, "# event : name = {}, ", printable(event.name));
    for (size_t i = 0; i < event.ids.size(); ++i) {
      append(out, "{} {}", i == 0 ? ", id = {" : ",", event.ids[i]);
    }
    if (!event.ids.empty()) out += " }";
    append_attr(out, event.attr);
    out += '\n';
  }
}

void append_groups(std::string& out, Fields& in, const std::vector<Event>& events) {
  for (const auto& [name, members] : perfdata::read_groups(in, events)) {
    append(out, "# group: {}", printable(name));
    for (const Event& member : members) {
      append(out, "{}{}", &member == members.data() ? '{' : ',', printable(member.name));
    }
    out += "}\n";
  }
}

// A count, then that many items.
template <typename ReadItem>
std::string read_list(Fields& in, ReadItem read_item) {
  std::string list;
  for (uint32_t count = in.u32(); count > 0; --count) {
    append(list, "{}{}", list.empty() ? "" : ", ", printable(read_item()));
  }
  return list.empty() ? "not available" : list;
}

std::string read_pmu_types(Fields& in) {
  return read_list(in, [&] {
    const uint32_t type = in.u32();
    return fmt::format("{} = {}", in.sized_string(), type);
  });
}

std::string read_capabilities(Fields& in) {
  return read_list(in, [&] {
    const std::string_view name = in.sized_string();
    return fmt::format("{}={}", name, in.sized_string());
  });
}

void append_pmu_capabilities(std::string& out, Fields& in) {
  for (uint32_t count = in.u32(); count > 0; --count) {
    const std::string list = read_capabilities(in);
    append(out, "# {} pmu capabilities: {}\n", printable(in.sized_string()), list);
  }
}

void append_sample_times(std::string& out, uint64_t first, uint64_t last) {
  append(out, "# time of first sample : {}\n", microseconds(first));
  append(out, "# time of last sample : {}\n", microseconds(last));
  append(out, "# sample duration : {:10.3f} ms\n", static_cast<double>(last - first) / 1e6);
}

void append_compression(std::string& out, Fields& in) {
  in.u32();  // version
  append(out, "# compressed : {}", in.u32() == 1 ? "Zstd" : "Unknown");
  append(out, ", level = {}", in.i32());
  append(out, ", ratio = {}\n", in.i32());
}

std::string_view clock_name(uint32_t clock) {
  switch (clock) {
    case CLOCK_REALTIME: return "realtime";
    case CLOCK_MONOTONIC: return "monotonic";
    case CLOCK_MONOTONIC_RAW: return "monotonic_raw";
    case CLOCK_BOOTTIME: return "boottime";
    case CLOCK_TAI: return "tai";
    default: return "(not found)";
  }
}

void append_clock(std::string& out, Fields& in) {
  in.u32();  // version
  const uint32_t clock = in.u32();
  const uint64_t wall = in.u64();
  const uint64_t time = in.u64();
  append(out, "# clockid: {} ({})\n", clock_name(clock), clock);
  append(out, "# reference time: {}.{:06} = {} (TOD) = {}.{:09} ({})\n",
         local_time(static_cast<std::time_t>(wall / kSecond), "%F %T"), wall % kSecond / 1000,
         microseconds(wall), time / kSecond, time % kSecond, clock_name(clock));
}

void append_feature(std::string& out, const Recording& recording, Feature feature, bool full) {
  using enum Feature;
  const Features& features = recording.features();
  Fields in = features.sections.at(feature).fields;
  const auto text = [&](std::string_view label) {
    // Old recorders leave a section empty if they have nothing to say.
    append(out, "# {} : {}\n", label, in.rest().empty() ? "" : printable(in.sized_string()));
  };
  switch (feature) {
    case kHostname: return text("hostname");
    case kOsRelease: return text("os release");
    case kVersion: return text("perf version");
    case kArch: return text("arch");
    case kNrCpus:
      return append(out, "# nrcpus online : {}\n# nrcpus avail : {}\n", features.cpus_online,
                    features.cpus_available);
    case kCpuDesc: return text("cpudesc");
    case kCpuId: return text("cpuid");
    case kTotalMem: return append(out, "# total memory : {} kB\n", in.u64());
    case kCmdline: return append_command_line(out, in);
    case kEventDesc: return append_events(out, features.described_events);
    case kBranchStack: return append(out, "# contains samples with branch stack\n");
    case kPmuMappings: return append(out, "# pmu mappings: {}\n", read_pmu_types(in));
    case kGroupDesc: return append_groups(out, in, recording.events());
    case kAuxtrace: return append(out, "# contains AUX area data (e.g. instruction trace)\n");
    case kStat: return append(out, "# contains stat data\n");
    case kSampleTime:
      return append_sample_times(out, features.first_sample_time, features.last_sample_time);
    // The field is a resolution in nanoseconds, so perf's figure is right only for 1.
    case kClockId: return append(out, "# clockid frequency: {} MHz\n", in.u64() * 1000);
    case kDirFormat: return append(out, "# directory data version : {}\n", in.u64());
    case kBpfProgInfo: return append_bpf_programs(out, features);
    case kBpfBtf: return append_bpf_type_tables(out, features);
    case kCompressed: return append_compression(out, in);
    case kCpuPmuCaps: return append(out, "# cpu pmu capabilities: {}\n", read_capabilities(in));
    case kClockData: return append_clock(out, in);
    case kPmuCaps: return append_pmu_capabilities(out, in);
    case kCpuTopology:
    case kNumaTopology:
    case kCache:
    case kMemTopology:
    case kHybridTopology:
      if (full) return append_topology(out, features, feature);
      return append(out, "# {} info available, use -I to display\n", feature_name(feature));
    default: return;
  }
}

void append_features(std::string& out, const Recording& recording, bool full) {
  for (const auto& [feature, section] : recording.features().sections) {
    const size_t start = out.size();
    try {
      append_feature(out, recording, feature, full);
    } catch (const Error& error) {
      out.resize(start);
      recording.warn(error.what());
    }
  }
}

}  // namespace

void append_header(std::string& out, const Recording& recording, bool full) {
  const FileSection data = recording.header().data;
  append(out, "# ========\n# captured on    : {}\n# header version : 1\n",
         local_time(recording.parts().front().input.modified(), "%a %b %e %T %Y"));
  append(out, "# data offset    : {}\n# data size      : {}\n# feat offset    : {}\n", data.offset,
         data.size, data.offset + data.size);
  if (!recording.is_pipe()) {
    append_features(out, recording, full);
    out += "# missing features: ";
    for (uint32_t bit = 1; bit < static_cast<uint32_t>(Feature::kEnd); ++bit) {
      const auto feature = static_cast<Feature>(bit);
      if (!recording.features().has(feature)) append(out, "{} ", feature_name(feature));
    }
    out += '\n';
  }
  out += "# ========\n#\n";
  if (recording.is_pipe()) append_features(out, recording, full);
}

}  // namespace branchline::perf_compat
