#include "output/repair/repair.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "base/error.h"
#include "history/history.h"
#include "output/wording.h"
#include "perfdata/coresight_info.h"
#include "perfdata/cursor.h"
#include "perfdata/records.h"

namespace branchline::output::repair {
namespace {

using perfdata::AuxtraceType;
using perfdata::Feature;
using perfdata::Payload;
using perfdata::Record;
using perfdata::Recording;
using perfdata::RecordType;
using perfdata::Sample;
using perfdata::Writer;

constexpr int32_t kMostCpus = 1 << 16;

// Reads the records that make sense, up to the first that does not tell where the next begins.
class SoundRecords {
 public:
  SoundRecords(const Recording& recording, Warnings& warnings)
      : recording_(recording), warnings_(warnings), cursor_(recording) {}

  const Record* next() {
    try {
      while (const Record* record = cursor_.next()) {
        if (is_sound(*record)) return record;
      }
    } catch (const Error& error) {
      warnings_.add(fmt::format("{}; leaving out all from there on", error.what()));
    }
    if (dropped_ != 0) {
      warnings_.add(fmt::format("{}; leaving out {} in all", first_problem_,
                                counted(dropped_, "damaged record")));
    }
    return nullptr;
  }

  const Sample& sample() const { return sample_; }

 private:
  bool is_sound(const Record& record) {
    try {
      sample_ = recording_.sample(record);
      switch (record.type) {
        case RecordType::kAux: perfdata::read_aux(record); break;
        case RecordType::kAuxtrace: perfdata::read_auxtrace(record); break;
        case RecordType::kAuxtraceInfo: perfdata::read_auxtrace_info(record); break;
        case RecordType::kIdIndex: perfdata::read_id_index(record); break;
        case RecordType::kTimeConv: perfdata::read_time_conv(record); break;
        default: history_.apply(record, sample_, ++moment_);
      }
      return true;
    } catch (const Error& error) {
      if (dropped_++ == 0) first_problem_ = error.what();
      return false;
    }
  }

  const Recording& recording_;
  Warnings& warnings_;
  perfdata::FileCursor cursor_;
  Sample sample_;
  history::History history_;  // it reads every record about threads and maps
  history::Moment moment_ = 0;
  uint64_t dropped_ = 0;
  std::string first_problem_;
};

// What the records tell of a recording whose header may not.
struct Contents {
  AuxtraceType trace_type = AuxtraceType::kUnknown;
  std::string_view arch;
  int32_t highest_cpu = 0;
  std::map<std::pair<int32_t, int32_t>, int64_t> ring_ends;  // by CPU, or else by tid
};

std::string_view arch_of(const perfdata::AuxtraceInfo& info) {
  if (info.type == AuxtraceType::kArmSpe) return "aarch64";
  if (info.type != AuxtraceType::kCoreSight) return {};
  const auto cpus = perfdata::read_coresight_info(info.words).cpus;
  return !cpus.empty() && cpus[0].magic == perfdata::CoreSightInfo::kEtm3 ? "arm" : "aarch64";
}

Contents take_stock(const Recording& recording, Warnings& warnings) {
  Contents contents;
  SoundRecords records(recording, warnings);
  while (const Record* record = records.next()) {
    int32_t cpu = records.sample().cpu;
    if (record->type == RecordType::kAuxtraceInfo) {
      const perfdata::AuxtraceInfo info = perfdata::read_auxtrace_info(*record);
      contents.trace_type = info.type;
      contents.arch = arch_of(info);
    } else if (record->type == RecordType::kAuxtrace) {
      const perfdata::Auxtrace trace = perfdata::read_auxtrace(*record);
      cpu = trace.cpu;
      int64_t& end = contents.ring_ends[{cpu, cpu == -1 ? trace.tid : -1}];
      end = std::max(end, static_cast<int64_t>(trace.offset + record->payload.size()));
    }
    if (cpu < kMostCpus) contents.highest_cpu = std::max(contents.highest_cpu, cpu);
  }
  return contents;
}

// perf refuses a file with a tracepoint whose format it lacks.
void add_events(const Recording& recording, Writer& writer, Warnings& warnings) {
  const perfdata::Features& features = recording.features();
  for (perfdata::Event event : recording.events()) {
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
  constexpr uint32_t kBits = 8 * sizeof perfdata::FileHeader::features;
  return static_cast<uint32_t>(feature) < kBits && feature != Feature::kBuildId &&
         feature != Feature::kEventDesc && feature != Feature::kAuxtrace &&
         feature != Feature::kDirFormat && feature != Feature::kCompressed;
}

void add_features(const Recording& recording, const Contents& contents, Writer& writer,
                  Warnings& warnings) {
  const perfdata::Features& features = recording.features();
  const auto set_text = [&](Feature feature, std::string_view text) {
    if (!text.empty()) writer.set_feature(feature, Payload().add_string(text));
  };
  set_text(Feature::kOsRelease, features.os_release);
  set_text(Feature::kCpuId, features.cpuid);
  // perf would take its own for the architecture, and accept no CPU for -C.
  set_text(Feature::kArch, features.arch.empty() ? contents.arch : features.arch);
  const uint32_t cpus = std::max<uint32_t>(features.cpus_available, contents.highest_cpu + 1);
  writer.set_feature(Feature::kNrCpus, Payload().add(cpus, cpus));

  for (const auto& [feature, section] : features.sections) {
    if (!carries_over(feature)) continue;
    // Tracing data states its own byte order.
    if (!recording.is_swapped() || feature == Feature::kTracingData) {
      writer.set_feature(feature, Payload().add_bytes(section.fields.rest()));
    } else {
      warnings.add("the copy has this machine's byte order, and only the main facts of the header");
    }
  }
}

// perf decodes CoreSight trace only where an AUX record lies wholly within a buffer.
void write_aux_within_trace(const Record& record, const Sample& sample, const Contents& contents,
                            Writer& writer) {
  constexpr uint64_t kUnframed = 0x100;
  constexpr uint64_t kFrameSize = 16;
  auto ring = contents.ring_ends.find({sample.cpu, -1});
  if (ring == contents.ring_ends.end()) ring = contents.ring_ends.find({-1, sample.tid});
  perfdata::Aux aux = perfdata::read_aux(record);
  const bool offset_is_end = (aux.flags & PERF_AUX_FLAG_OVERWRITE) != 0;
  const uint64_t end = aux.offset + (offset_is_end ? 0 : aux.size);
  uint64_t excess = ring != contents.ring_ends.end() ? end - ring->second : aux.size;
  if (static_cast<int64_t>(excess) < 0) excess = 0;
  if ((aux.flags & kUnframed) == 0) excess = (excess + kFrameSize - 1) / kFrameSize * kFrameSize;
  aux.size -= std::min(aux.size, excess);
  if (offset_is_end) aux.offset -= excess;
  const Bytes trailer = record.bytes.subspan(sizeof(perfdata::RecordHeader) + sizeof aux);
  writer.write(record.type, record.misc, Payload().add(aux).add_bytes(trailer));
}

}  // namespace

Salvage repair(const Recording& recording, Writer& writer, Warnings& warnings) {
  const Contents contents = take_stock(recording, warnings);
  add_events(recording, writer, warnings);
  add_features(recording, contents, writer, warnings);
  writer.begin();
  for (const perfdata::BuildId& entry : recording.features().build_ids) {
    writer.add_build_id(entry.path, entry.id, static_cast<uint16_t>(entry.mode), entry.pid);
  }

  Salvage salvage;
  SoundRecords records(recording, warnings);
  while (const Record* record = records.next()) {
    switch (record->type) {
      // The header has these now.
      case RecordType::kAttr:
      case RecordType::kEventType:
      case RecordType::kFeature:
      case RecordType::kTracingData:
      // perf 6.1 would stop reading at it.
      case RecordType::kBpfMetadata: continue;
      case RecordType::kAuxtrace:
        writer.copy_auxtrace(perfdata::read_auxtrace(*record), record->payload);
        recording.release(record->payload);
        salvage.trace_bytes += record->payload.size();
        break;
      case RecordType::kAuxtraceInfo:
        writer.write(record->type, record->misc,
                     Payload().add_bytes(record->bytes.subspan(sizeof(perfdata::RecordHeader))));
        break;
      default:
        if (record->type == RecordType::kAux && contents.trace_type == AuxtraceType::kCoreSight &&
            recording.is_damaged()) {
          write_aux_within_trace(*record, records.sample(), contents, writer);
        } else {
          writer.write_records(record->bytes);
        }
    }
    ++salvage.records;
  }
  // A file with no data passes for an unfinished one.
  if (salvage.records == 0) writer.finish_round();
  writer.finish();
  return salvage;
}

}  // namespace branchline::output::repair
