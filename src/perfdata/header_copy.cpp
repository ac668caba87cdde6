#include "perfdata/header_copy.h"

#include <algorithm>

#include "base/error.h"

namespace branchline::perfdata {
namespace {

// perf refuses a file with a tracepoint whose format it lacks.
void add_events(const Recording& recording, Writer& writer, Warnings& warnings) {
  const Features& features = recording.features();
  for (Event event : recording.events()) {
    if (event.attr.type == PERF_TYPE_TRACEPOINT &&
        !features.tracing_data.formats.contains(event.attr.config)) {
      event.attr.type = PERF_TYPE_RAW;
      if (features.described_events.empty()) {
        event.name = fmt::format("tracepoint_{}", event.attr.config);
      }
      warnings.add("tracepoints whose formats are missing become raw events");
    }
    if (event.has(PERF_SAMPLE_BRANCH_STACK)) writer.set_feature(Feature::kBranchStack, {});
    writer.add_event(event.name, event.attr, event.ids);
  }
}

// The others are written anew, or tell how the old file was stored.
bool carries_over(Feature feature) {
  constexpr uint32_t kBits = 8 * sizeof FileHeader::features;
  return static_cast<uint32_t>(feature) < kBits && feature != Feature::kBuildId &&
         feature != Feature::kEventDesc && feature != Feature::kAuxtrace &&
         feature != Feature::kDirFormat && feature != Feature::kCompressed;
}

// Opening the recording has warned of one that is not.
bool is_readable(Feature feature, const Features::Section& section) {
  try {
    Features().add(feature, section);
    return true;
  } catch (const Error&) {
    return false;
  }
}

void add_features(const Recording& recording, const MachineFacts& facts, Writer& writer,
                  Warnings& warnings) {
  const Features& features = recording.features();
  const auto set_text = [&](Feature feature, std::string_view text) {
    if (!text.empty()) writer.set_feature(feature, Payload().add_string(text));
  };
  set_text(Feature::kOsRelease, features.os_release);
  set_text(Feature::kCpuId, features.cpuid);
  // perf would take its own for the architecture, and accept no CPU for -C.
  set_text(Feature::kArch, features.arch.empty() ? facts.arch : features.arch);
  const uint32_t cpus = std::max<uint32_t>(features.cpus_available, facts.highest_cpu + 1);
  writer.set_feature(Feature::kNrCpus, Payload().add(cpus, cpus));

  for (const auto& [feature, section] : features.sections) {
    if (!carries_over(feature) || !is_readable(feature, section)) continue;
    // Tracing data states its own byte order.
    if (!recording.is_swapped() || feature == Feature::kTracingData) {
      writer.set_feature(feature, Payload().add_bytes(section.fields.rest()));
    } else {
      warnings.add("the copy has this machine's byte order, and only the main facts of the header");
    }
  }
}

}  // namespace

void begin_copy(const Recording& recording, const MachineFacts& facts, Writer& writer,
                Warnings& warnings) {
  add_events(recording, writer, warnings);
  add_features(recording, facts, writer, warnings);
  writer.begin();
  for (const BuildId& entry : recording.features().build_ids) {
    writer.add_build_id(entry.path, entry.id, static_cast<uint16_t>(entry.mode), entry.pid);
  }
}

bool belongs_in_header(RecordType type) {
  using enum RecordType;
  // perf 6.1 would stop reading at the last of these.
  return type == kAttr || type == kEventType || type == kFeature || type == kTracingData ||
         type == kBpfMetadata;
}

}  // namespace branchline::perfdata
