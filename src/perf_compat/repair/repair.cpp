#include "perf_compat/repair/repair.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/wording.h"
#include "formats/table.h"
#include "perfdata/cursor.h"
#include "perfdata/header_copy.h"
#include "perfdata/records.h"

namespace branchline::perf_compat::repair {
namespace {

using perfdata::Payload;
using perfdata::Record;
using perfdata::Recording;
using perfdata::RecordType;
using perfdata::Sample;
using perfdata::Writer;

constexpr int32_t kMostCpus = 1 << 16;

// Throws the Error that any other command would, if the record is too short for its fields.
void read_fields(const Record& record) {
  using namespace perfdata;
  using enum RecordType;
  switch (record.type) {
    case kMmap:
    case kMmap2: read_mmap(record); break;
    case kLost: read_lost(record); break;
    case kComm: read_comm(record); break;
    case kExit:
    case kFork: read_task(record); break;
    case kThrottle:
    case kUnthrottle: read_throttle(record); break;
    case kAux: read_aux(record); break;
    case kItraceStart: read_itrace_start(record); break;
    case kLostSamples: read_lost_samples(record); break;
    case kSwitchCpuWide: read_switch(record); break;
    case kNamespaces: read_namespaces(record); break;
    case kKsymbol: read_ksymbol(record); break;
    case kBpfEvent: read_bpf_event(record); break;
    case kCgroup: read_cgroup(record); break;
    case kTextPoke: read_text_poke(record); break;
    case kAuxOutputHwId: read_aux_output_hw_id(record); break;
    case kIdIndex: read_id_index(record); break;
    case kAuxtraceInfo: read_auxtrace_info(record); break;
    case kAuxtrace: read_auxtrace(record); break;
    case kAuxtraceError: read_auxtrace_error(record); break;
    case kThreadMap: read_thread_map(record); break;
    case kCpuMap: read_cpu_map(record); break;
    case kEventUpdate: read_event_update(record); break;
    case kTimeConv: read_time_conv(record); break;
    default: break;
  }
}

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
      read_fields(record);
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
  uint64_t dropped_ = 0;
  std::string first_problem_;
};

// What the records tell of a recording whose header may not.
struct Stock {
  perfdata::MachineFacts machine;
  input::Format::InPerf in_perf;
  std::map<perfdata::RingKey, int64_t> ring_ends;
};

Stock take_stock(const Recording& recording, Warnings& warnings) {
  Stock stock;
  SoundRecords records(recording, warnings);
  while (const Record* record = records.next()) {
    int32_t cpu = records.sample().cpu;
    if (record->type == RecordType::kAuxtraceInfo) {
      const perfdata::AuxtraceInfo info = perfdata::read_auxtrace_info(*record);
      if (const input::Format* format = input::find_format(formats::all(), info.type)) {
        stock.in_perf = format->in_perf;
        if (format->machine != nullptr) stock.machine.arch = format->machine(info.words);
      }
    } else if (record->type == RecordType::kAuxtrace) {
      const perfdata::Auxtrace trace = perfdata::read_auxtrace(*record);
      cpu = trace.cpu;
      int64_t& end = stock.ring_ends[perfdata::ring_key(cpu, trace.tid)];
      end = std::max(end, static_cast<int64_t>(trace.offset + record->payload.size()));
    }
    if (cpu < kMostCpus) stock.machine.highest_cpu = std::max(stock.machine.highest_cpu, cpu);
  }
  return stock;
}

// perf decodes some kinds of trace only where an AUX record lies wholly within a buffer.
void write_aux_within_trace(const Record& record, const Sample& sample, const Stock& stock,
                            Writer& writer) {
  const auto ring = perfdata::find_ring(stock.ring_ends, sample.cpu, sample.tid);
  perfdata::Aux aux = perfdata::read_aux(record);
  uint64_t excess = ring != stock.ring_ends.end() ? aux.end() - ring->second : aux.size;
  if (static_cast<int64_t>(excess) < 0) excess = 0;
  const uint64_t unit = stock.in_perf.aux_unit(aux.flags);
  excess = (excess + unit - 1) / unit * unit;
  aux.size -= std::min(aux.size, excess);
  if (aux.overwrites()) aux.offset -= excess;
  const Bytes trailer = record.bytes.subspan(sizeof(perfdata::RecordHeader) + sizeof aux);
  writer.write(record.type, record.misc, Payload().add(aux).add_bytes(trailer));
}

}  // namespace

Salvage repair(const Recording& recording, Writer& writer, Warnings& warnings) {
  const Stock stock = take_stock(recording, warnings);
  perfdata::begin_copy(recording, stock.machine, writer, warnings);

  Salvage salvage;
  SoundRecords records(recording, warnings);
  while (const Record* record = records.next()) {
    if (perfdata::belongs_in_header(record->type)) continue;
    switch (record->type) {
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
        if (record->type == RecordType::kAux && stock.in_perf.aux_unit != nullptr &&
            recording.is_damaged()) {
          write_aux_within_trace(*record, records.sample(), stock, writer);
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

}  // namespace branchline::perf_compat::repair
