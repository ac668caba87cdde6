#include "perfdata/features.h"

#include <algorithm>

namespace branchline::perfdata {
namespace {

std::vector<Event> read_event_descriptions(Fields& in) {
  std::vector<Event> events;
  const uint32_t count = in.u32();
  const uint32_t attr_size = in.u32();
  while (events.size() < count) {
    Event event{.attr = read_attr(in.bytes(attr_size), in.swapped()), .index = events.size()};
    const uint32_t ids = in.u32();
    event.name = in.sized_string();
    while (event.ids.size() < ids) event.ids.push_back(in.u64());
    events.push_back(std::move(event));
  }
  return events;
}

}  // namespace

BuildId read_build_id(Fields& fields) {
  constexpr uint16_t kStatesSize = 1 << 15;  // PERF_RECORD_MISC_BUILD_ID_SIZE
  constexpr size_t kIdField = 24, kFixedSize = sizeof(RecordHeader) + 4 + kIdField;
  fields.u32();
  const uint16_t misc = fields.u16();
  const size_t size = fields.u16();
  BuildId entry{.pid = fields.i32(), .mode = static_cast<CpuMode>(misc & 7)};
  const Bytes id = fields.bytes(kIdField);
  const size_t id_size = (misc & kStatesSize) != 0 ? id[kBuildIdSize] : kBuildIdSize;
  entry.id.assign(id.begin(), id.begin() + std::min(id_size, kBuildIdSize));
  entry.path = text_of(fields.bytes(size - kFixedSize));
  return entry;
}

void Features::add(Feature feature, const Section& section) {
  sections.insert_or_assign(feature, section);
  Fields in = section.fields;
  if (in.rest().empty()) return;
  switch (feature) {
    case Feature::kBuildId:
      while (!in.rest().empty()) build_ids.push_back(read_build_id(in));
      break;
    case Feature::kOsRelease: os_release = in.sized_string(); break;
    case Feature::kVersion: perf_version = in.sized_string(); break;
    case Feature::kArch: arch = in.sized_string(); break;
    case Feature::kCpuId: cpuid = in.sized_string(); break;
    case Feature::kNrCpus:
      cpus_available = in.u32();
      cpus_online = in.u32();
      break;
    case Feature::kSampleTime:
      first_sample_time = in.u64();
      last_sample_time = in.u64();
      break;
    case Feature::kPmuMappings:
      for (uint32_t count = in.u32(); count > 0; --count) {
        const uint32_t type = in.u32();
        pmu_names[type] = in.sized_string();
      }
      break;
    case Feature::kEventDesc: described_events = read_event_descriptions(in); break;
    case Feature::kTracingData: tracing_data = read_tracing_data(in); break;
    default: break;
  }
}

}  // namespace branchline::perfdata
