#include "record/output.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "base/error.h"
#include "perfdata/build_id_field.h"
#include "perfdata/jitdump.h"
#include "perfdata/records.h"
#include "perfdata/thread_note.h"
#include "record/clock_pair.h"
#include "record/hardware.h"
#include "record/header.h"
#include "record/host.h"
#include "record/kcore_folder.h"

namespace branchline::record {
namespace {

using perfdata::Payload;
using perfdata::RecordHeader;
using perfdata::RecordType;

// Offsets in the kernel's records.
constexpr size_t kLostCount = 16;
constexpr size_t kAuxFlags = 24;
constexpr size_t kMap2BuildId = 40;

constexpr size_t kWorthHandingOver = 32 << 10;

constexpr std::string_view kVdso = "[vdso]";

Bytes bytes_of(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

Payload with_build_id(RecordHeader header, Bytes map, const std::string& id) {
  const auto field = perfdata::build_id_field(bytes_of(id));
  header.misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
  Payload record;
  record.add(header).add_bytes(map.first(kMap2BuildId).subspan(sizeof header)).add(field);
  record.add_bytes(map.subspan(kMap2BuildId + field.size()));
  return record;
}

// Intel PT has only the low bytes of the time stamp counter. A decoder takes the rest from this.
uint64_t time_reference() {
#if defined(__x86_64__)
  return __builtin_ia32_rdtsc();
#else
  return 0;
#endif
}

}  // namespace

Output::Output(const Plan& plan, const EventSet& events, const std::vector<int32_t>& threads,
               Warnings& warnings)
    : plan_(plan),
      events_(events),
      threads_(threads),
      warnings_(warnings),
      ids_in_maps_(
          std::ranges::any_of(plan.events, [](const Event& one) { return one.attr.build_id; })),
      ids_in_header_(plan.settings.all_build_ids),
      mapped_(plan.settings.fills_cache),
      unwritten_clocks_(read_clock_pair(events.buffers().front().ring->clock())) {
  totals_.traced = plan.hardware != nullptr;
}

void Output::open_file() {
  const Settings& settings = plan_.settings;
  writer_.reset(settings.kcore ? new perfdata::Writer(make_kcore_folder(settings.path))
                               : new perfdata::Writer(settings.path));
  write_head(*writer_);
  if (settings.path == "-") writer_->finish_round();  // from here on, a missing end shows
}

void Output::write_head(perfdata::Writer& writer) const {
  const std::vector<perfdata::IdIndexEntry> index = describe_recording(writer, plan_, events_);
  if (plan_.settings.compression_level != 0) writer.compress(plan_.settings.compression_level);
  writer.begin();

  const perfdata::CounterClock clock = events_.buffers().front().ring->clock();
  if (clock.has_zero) writer.write(RecordType::kTimeConv, 0, Payload().add(clock));
  if (totals_.traced) {
    writer.write(RecordType::kAuxtraceInfo, 0, plan_.hardware->describe(plan_, clock));
  }
  perfdata::write_targets(writer, index, threads_, plan_.per_cpu() ? plan_.cpus : std::vector{-1});
}

// With an ID of 0 a record belongs to the first event, and with a time of 0 it comes first.
void Output::write_made_up(RecordType type, uint16_t misc, Payload body) {
  constexpr uint64_t kTrailer = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
                                PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
  const int words = std::popcount(plan_.events.front().attr.sample_type & kTrailer);
  for (int word = 0; word < words; ++word) body.add(uint64_t{0});
  if (log_ == nullptr) return writer_->write(type, misc, body);
  const auto size = static_cast<uint16_t>(sizeof(RecordHeader) + body.bytes().size());
  log_->add_records(Payload().add(RecordHeader{type, misc, size}).add_bytes(body.bytes()).bytes());
}

void Output::write_death(int32_t process, int signal) {
  const perfdata::ThreadNote note{
      .head = {.pid = process, .tid = -1, .kind = perfdata::NoteKind::kDied},
      .value = static_cast<uint64_t>(signal)};
  write_made_up(RecordType::kRead, 0, Payload().add(note));
}

void Output::write_clocks() {
  const auto now = read_clock_pair(events_.buffers().front().ring->clock());
  if (!has_jit_dump_) {
    unwritten_clocks_ = now;
    return;
  }
  for (const auto& reading : {std::exchange(unwritten_clocks_, std::nullopt), now}) {
    if (reading) write_made_up(RecordType::kRead, 0, Payload().add(*reading));
  }
}

void Output::write_name(int32_t process, int32_t thread, std::string_view name) {
  write_made_up(RecordType::kComm, 0, Payload().add(process, thread).add_name(name));
}

void Output::write_map(int32_t process, const CodeMap& map, uint16_t mode) {
  has_jit_dump_ = has_jit_dump_ || perfdata::names_jitdump(map.path);
  bool with_id = !map.build_id.empty() && map.build_id.size() <= perfdata::kBuildIdSize;
  if (mode == PERF_RECORD_MISC_KERNEL) {
    with_id = with_id && ids_in_maps_;
  } else if (with_id && ids_in_maps_) {
    mention(map.path, map.build_id);
  } else if (with_id) {
    with_id = !rely_on_header(map.path, map.build_id);
  }
  Payload body;
  body.add(process, std::max(process, 0), map.start, map.size, map.offset);
  if (with_id) {
    body.add(perfdata::build_id_field(bytes_of(map.build_id)));
  } else {
    constexpr uint64_t kInodeGeneration = 0;
    body.add(map.major, map.minor, map.inode, kInodeGeneration);
    if (!map.build_id.empty()) ids_in_header_ = true;
  }
  body.add(map.protection, map.flags).add_name(map.path);
  write_made_up(RecordType::kMmap2, with_id ? mode | PERF_RECORD_MISC_MMAP_BUILD_ID : mode, body);
}

void Output::write_kernel() {
  std::vector<CodeMap> maps = read_kernel_maps();
  if (maps.empty()) {
    warnings_.add(
        "kernel functions will have no names: kernel.kptr_restrict hides their addresses");
  }
  for (CodeMap& map : maps) {
    if (!plan_.settings.build_ids) map.build_id.clear();
    files_[map.path.substr(0, map.path.find(']') + 1)] = {map.build_id, PERF_RECORD_MISC_KERNEL};
    write_map(-1, map, PERF_RECORD_MISC_KERNEL);
  }
  if (!maps.empty()) mapped_.note_kernel(maps.front().build_id);
}

void Output::write_process(int32_t process) {
  for (const int32_t thread : list_ids(fmt::format("/proc/{}/task", process))) {
    write_name(process, thread, read_text(fmt::format("/proc/{}/task/{}/comm", process, thread)));
  }
  for (CodeMap& map : read_code_maps(process, plan_.settings.data_addresses)) {
    const bool is_code = (map.protection & PROT_EXEC) != 0;
    if (is_code && plan_.settings.build_ids) map.build_id = mapped_.build_id_of(process, map);
    write_map(process, map, PERF_RECORD_MISC_USER | (is_code ? 0 : PERF_RECORD_MISC_MMAP_DATA));
  }
}

// The header has one ID for each path, and a pipe has no header. False if the map must have its
// own.
bool Output::rely_on_header(const std::string& path, const std::string& build_id) {
  mention(path, build_id);
  if (plan_.settings.path == "-" || path == kVdso) return false;
  KnownFile& file = files_[path];
  if (file.build_id != build_id) return false;
  file.is_needed = ids_in_header_ = true;
  return true;
}

void Output::mention(const std::string& path, const std::string& build_id) {
  // perf looks for a vDSO that the header lists only in the cache.
  if (path == kVdso && !mapped_.fills_cache()) return;
  KnownFile& file = files_[path];
  if (!file.is_needed) file = {build_id, PERF_RECORD_MISC_USER};
}

void Output::note_loss(RecordHeader header, Bytes record) {
  if (header.type == RecordType::kLost) {
    totals_.lost_records += load<uint64_t>(&record[kLostCount]);
  } else {
    totals_.trace_losses.add(load<uint64_t>(&record[kAuxFlags]));
  }
}

// Returns the build ID that has to be put into the record, if any.
std::string Output::note_map(RecordHeader header, Bytes record) {
  const perfdata::Mmap mmap =
      perfdata::read_mmap({.type = header.type, .misc = header.misc, .bytes = record});
  has_jit_dump_ = has_jit_dump_ || perfdata::names_jitdump(mmap.path);
  if (!plan_.settings.build_ids || (header.misc & PERF_RECORD_MISC_MMAP_DATA) != 0) return {};
  const CodeMap map{.start = mmap.start,
                    .size = mmap.length,
                    .path = std::string(mmap.path),
                    .major = mmap.major,
                    .minor = mmap.minor,
                    .inode = mmap.inode,
                    .build_id = {mmap.build_id.begin(), mmap.build_id.end()}};
  std::string id = mapped_.build_id_of(mmap.pid, map);
  if (!map.build_id.empty()) {
    mention(map.path, id);
    return {};
  }
  // A new kernel gives none either, for the vDSO or if that page of the file is not in memory.
  if (id.empty() || rely_on_header(map.path, id) || header.type != RecordType::kMmap2) return {};
  return id;
}

void Output::put_records(size_t buffer, const RingSpan& records, Copiers* copiers) {
  if (records.size() == 0) return;
  if (log_ != nullptr) return log_->add_records(records.joined(0, records.size(), spare_));
  if (copiers != nullptr && records.size() >= kWorthHandingOver &&
      plan_.settings.compression_level == 0) {
    const Bytes head = records.joined(0, sizeof(RecordHeader), spare_);
    return copiers->add(buffer, {writer_->reserve_records(records.size()),
                                 {head.begin(), head.end()},
                                 records.part(head.size(), records.size())});
  }
  for (const Bytes part : {records.first, records.second}) {
    if (!part.empty()) writer_->write_records(part);
  }
}

void Output::note_state(size_t buffer, RecordHeader header, Bytes record) {
  if (header.type == RecordType::kFork || header.type == RecordType::kComm) {
    processes_.insert(load<int32_t>(&record[sizeof header]));
  } else {
    ring_states_[{buffer, header.type == RecordType::kAuxOutputHwId}].assign(record.begin(),
                                                                             record.end());
  }
}

void Output::repeat_ring_states() {
  for (const auto& [key, record] : ring_states_) writer_->write_records(record);
}

void Output::write_records(size_t buffer, const RingSpan& records, Copiers* copiers) {
  const bool notes_states = plan_.settings.switch_output || plan_.settings.tail_synthesize;
  size_t written = 0;
  for (size_t at = 0; at < records.size();) {
    const auto header = load<RecordHeader>(records.joined(at, sizeof(RecordHeader), spare_).data());
    if (header.size < sizeof header || header.size > records.size() - at) {
      throw Error("the kernel's ring holds a record of {} bytes", header.size);
    }
    switch (header.type) {
      case RecordType::kSample: ++totals_.samples; break;
      case RecordType::kLost:
      case RecordType::kAux: note_loss(header, records.joined(at, header.size, spare_)); break;
      case RecordType::kMmap:
      case RecordType::kMmap2: {
        const Bytes record = records.joined(at, header.size, spare_);
        const std::string id = note_map(header, record);
        if (id.empty()) break;
        const Payload completed = with_build_id(header, record, id);
        put_records(buffer, records.part(written, at), copiers);
        put_records(buffer, {.first = completed.bytes()}, nullptr);
        written = at + header.size;
        break;
      }
      case RecordType::kFork:
      case RecordType::kComm:
      case RecordType::kSwitch:
      case RecordType::kSwitchCpuWide:
      case RecordType::kItraceStart:
      case RecordType::kAuxOutputHwId:
        if (notes_states) note_state(buffer, header, records.joined(at, header.size, spare_));
        break;
      default: break;
    }
    at += header.size;
  }
  put_records(buffer, records.part(written, records.size()), copiers);
}

void Output::write_trace(size_t buffer, RingSpan trace, Copiers* copiers) {
  const size_t unused = trace.first.size() % plan_.hardware->record_size;
  trace.first = trace.first.first(trace.first.size() - unused);
  const EventTarget place = events_.buffers()[buffer].place;
  perfdata::Auxtrace record{.offset = trace.offset,
                            .reference = time_reference(),
                            .index = static_cast<uint32_t>(buffer),
                            .tid = place.thread,
                            .cpu = place.cpu};
  totals_.trace_bytes += trace.size();
  if (log_ != nullptr) return log_->add_trace(record, trace.first, trace.second);
  if (copiers == nullptr || trace.size() < kWorthHandingOver) {
    return writer_->write_auxtrace(record, trace.first, trace.second);
  }
  record.size = (trace.size() + 7) / 8 * 8;
  Payload head;
  head.add(RecordHeader{RecordType::kAuxtrace, 0, sizeof(RecordHeader) + sizeof record}, record);
  copiers->add(
      buffer,
      {writer_->reserve_auxtrace(record), {head.bytes().begin(), head.bytes().end()}, trace});
}

// The kernel writes a LOST record only with the next record that fits, so the last losses have
// none.
void Output::write_last_losses() {
  const uint64_t lost = events_.lost_records();
  if (lost <= totals_.lost_records) return;
  write_made_up(RecordType::kLost, 0,
                Payload().add(events_.instances().front().id, lost - totals_.lost_records));
  totals_.lost_records = lost;
}

void Output::write_end(perfdata::Writer& writer) {
  // If the header has any build ID, `perf buildid-list` looks nowhere else.
  for (const auto& [path, file] : files_) {
    if (ids_in_header_ && !file.build_id.empty()) {
      writer.add_build_id(path, bytes_of(file.build_id), file.mode);
    }
  }
  writer.finish();
  mapped_.fill_cache(warnings_);
}

void Output::close() {
  write_last_losses();
  if (!writer_) return;
  write_end(*writer_);
  totals_.file_size += std::exchange(writer_, nullptr)->size();
}

}  // namespace branchline::record
