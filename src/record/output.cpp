#include "record/output.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/error.h"
#include "record/hardware.h"
#include "record/host.h"

namespace branchline::record {
namespace {

using perfdata::Payload;
using perfdata::RecordHeader;
using perfdata::RecordType;

// Offsets in the kernel's records.
constexpr size_t kLostCount = 16;
constexpr size_t kAuxFlags = 24;
constexpr size_t kMapProcess = 8;
constexpr size_t kMapPath = 40;
constexpr size_t kMap2BuildIdSize = 40;
constexpr size_t kMap2BuildId = 44;
constexpr size_t kMap2Path = 72;

Bytes bytes_of(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

// Intel PT has only the low bytes of the time stamp counter. A decoder takes the rest from this.
uint64_t time_reference() {
#if defined(__x86_64__)
  return __builtin_ia32_rdtsc();
#else
  return 0;
#endif
}

// Each group of two or more, with its leader's position and its size.
void describe_groups(perfdata::Writer& writer, const std::vector<Event>& events) {
  uint32_t groups = 0;
  Payload entries;
  for (uint32_t leader = 0, end = 0; leader < events.size(); leader = end) {
    while (end < events.size() && events[end].group == events[leader].group) ++end;
    if (end - leader == 1) continue;
    entries.add_string("{anon_group}").add(leader, end - leader);
    ++groups;
  }
  if (groups == 0) return;
  writer.set_feature(perfdata::Feature::kGroupDesc,
                     Payload().add(groups).add_bytes(entries.bytes()));
}

}  // namespace

Output::Output(const Plan& plan, const EventSet& events, const std::vector<int32_t>& threads)
    : plan_(plan), events_(events), writer_(plan.settings.path) {
  std::vector<perfdata::IdIndexEntry> index;
  for (size_t number = 0; number < plan.events.size(); ++number) {
    std::vector<uint64_t> ids;
    for (const EventSet::Instance& instance : events.instances()) {
      if (instance.event != number) continue;
      ids.push_back(instance.id);
      index.push_back({instance.id, instance.buffer, instance.place.cpu, instance.place.thread});
    }
    writer_.add_event(plan.events[number].name, plan.events[number].attr, std::move(ids));
    if (plan.events[number].attr.build_id) ids_in_maps_ = true;
  }
  describe_groups(writer_, plan.events);
  perfdata::describe_machine(writer_, describe_host(), plan.settings.command_line);
  if (plan.settings.compression_level != 0) writer_.compress(plan.settings.compression_level);
  writer_.begin();

  const perfdata::CounterClock clock = events.buffers().front().ring->clock();
  if (clock.has_zero) writer_.write(RecordType::kTimeConv, 0, Payload().add(clock));
  totals_.traced = plan.hardware != nullptr;
  if (totals_.traced) {
    writer_.write(RecordType::kAuxtraceInfo, 0, plan.hardware->describe(plan, clock));
  }
  perfdata::write_targets(writer_, index, threads, plan.per_cpu() ? plan.cpus : std::vector{-1});
}

// With an ID of 0 a record belongs to the first event, and with a time of 0 it comes first.
void Output::write_made_up(RecordType type, uint16_t misc, Payload body) {
  constexpr uint64_t kTrailer = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
                                PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
  const int words = std::popcount(plan_.events.front().attr.sample_type & kTrailer);
  for (int word = 0; word < words; ++word) body.add(uint64_t{0});
  writer_.write(type, misc, body);
}

void Output::write_name(int32_t process, int32_t thread, std::string_view name) {
  write_made_up(RecordType::kComm, 0, Payload().add(process, thread).add_name(name));
}

void Output::write_map(int32_t process, const CodeMap& map, uint16_t mode) {
  const bool with_id =
      ids_in_maps_ && !map.build_id.empty() && map.build_id.size() <= perfdata::kBuildIdSize;
  Payload body;
  body.add(process, std::max(process, 0), map.start, map.size, map.offset);
  if (with_id) {
    std::array<uint8_t, 4 + perfdata::kBuildIdSize> field{uint8_t(map.build_id.size())};
    std::copy(map.build_id.begin(), map.build_id.end(), field.begin() + 4);
    body.add(field);
  } else {
    constexpr uint64_t kInodeGeneration = 0;
    body.add(map.major, map.minor, map.inode, kInodeGeneration);
    if (!map.build_id.empty()) ids_in_header_ = true;
  }
  body.add(map.protection, map.flags).add_name(map.path);
  write_made_up(RecordType::kMmap2, with_id ? mode | PERF_RECORD_MISC_MMAP_BUILD_ID : mode, body);
}

void Output::write_kernel(Warnings& warnings) {
  std::vector<CodeMap> maps = read_kernel_maps();
  if (maps.empty()) {
    warnings.add("kernel functions will have no names: kernel.kptr_restrict hides their addresses");
  }
  for (CodeMap& map : maps) {
    if (!plan_.settings.build_ids) map.build_id.clear();
    files_[map.path.substr(0, map.path.find(']') + 1)] = {map.build_id, PERF_RECORD_MISC_KERNEL};
    write_map(-1, map, PERF_RECORD_MISC_KERNEL);
  }
}

void Output::write_process(int32_t process) {
  for (const int32_t thread : list_ids(fmt::format("/proc/{}/task", process))) {
    write_name(process, thread, read_text(fmt::format("/proc/{}/task/{}/comm", process, thread)));
  }
  for (CodeMap& map : read_code_maps(process)) {
    if (plan_.settings.build_ids) map.build_id = build_id_of(process, map.path);
    write_map(process, map, PERF_RECORD_MISC_USER);
  }
}

// Read when the file is first met, since it may be gone or rebuilt by the end.
const std::string& Output::build_id_of(int32_t process, const std::string& path) {
  const auto [file, is_new] = files_.try_emplace(path, KnownFile{"", PERF_RECORD_MISC_USER});
  if (const auto binary = is_new ? open_mapped_file(process, path) : nullptr) {
    file->second.build_id = binary->build_id();
  }
  return file->second.build_id;
}

void Output::note(RecordHeader header, Bytes record) {
  const auto text_at = [&](size_t offset) {
    return reinterpret_cast<const char*>(&record[offset]);
  };
  if (header.type == RecordType::kLost) {
    totals_.lost_records += load<uint64_t>(&record[kLostCount]);
  } else if (header.type == RecordType::kAux) {
    if ((load<uint64_t>(&record[kAuxFlags]) & PERF_AUX_FLAG_TRUNCATED) != 0) ++totals_.truncations;
  } else if (plan_.settings.build_ids) {
    const std::string path = text_at(header.type == RecordType::kMmap ? kMapPath : kMap2Path);
    if (header.type == RecordType::kMmap2 && (header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) != 0) {
      files_[path] = {{text_at(kMap2BuildId), record[kMap2BuildIdSize]}, PERF_RECORD_MISC_USER};
    } else if (!build_id_of(load<int32_t>(&record[kMapProcess]), path).empty()) {
      // A new kernel gives none either, if that page of the file is not in memory.
      ids_in_header_ = true;
    }
  }
}

void Output::write_records(const RingSpan& records) {
  for (size_t at = 0; at < records.size();) {
    const auto header = load<RecordHeader>(records.joined(at, sizeof(RecordHeader), spare_).data());
    if (header.size < sizeof header || header.size > records.size() - at) {
      throw Error("the kernel's ring holds a record of {} bytes", header.size);
    }
    switch (header.type) {
      case RecordType::kSample: ++totals_.samples; break;
      case RecordType::kLost:
      case RecordType::kAux:
      case RecordType::kMmap:
      case RecordType::kMmap2: note(header, records.joined(at, header.size, spare_)); break;
      default: break;
    }
    at += header.size;
  }
  writer_.write_records(records.first);
  writer_.write_records(records.second);
}

void Output::write_trace(size_t buffer, RingSpan trace) {
  const size_t unused = trace.first.size() % plan_.hardware->record_size;
  trace.first = trace.first.first(trace.first.size() - unused);
  const Place place = events_.buffers()[buffer].place;
  writer_.write_auxtrace({.offset = trace.offset,
                          .reference = time_reference(),
                          .index = static_cast<uint32_t>(buffer),
                          .tid = place.thread,
                          .cpu = place.cpu},
                         trace.first, trace.second);
  totals_.trace_bytes += trace.size();
}

void Output::finish() {
  // A LOST record comes only with the next record that fits, so the last losses have none.
  totals_.lost_records = std::max(totals_.lost_records, events_.lost_records());
  // If the header has any build ID, `perf buildid-list` looks nowhere else.
  for (const auto& [path, file] : files_) {
    if (ids_in_header_ && !file.build_id.empty()) {
      writer_.add_build_id(path, bytes_of(file.build_id), file.mode);
    }
  }
  writer_.finish();
  totals_.file_size = writer_.size();
}

}  // namespace branchline::record
