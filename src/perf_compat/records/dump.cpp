#include "perf_compat/records/dump.h"

#include <algorithm>
#include <array>

#include "base/fields.h"
#include "base/text.h"
#include "formats/table.h"
#include "perf_compat/records/notation.h"
#include "perf_compat/records/record_line.h"
#include "perf_compat/records/sample_dump.h"
#include "perfdata/records.h"

namespace branchline::perf_compat {
namespace {

using namespace perfdata;

constexpr std::string_view kUnhandled = ": unhandled!\n";

void append_raw_bytes(std::string& out, Bytes bytes) {
  constexpr size_t kRow = 16;
  append(out, ".\n. ... raw event: size {} bytes\n", bytes.size());
  for (size_t at = 0; at < bytes.size(); at += kRow) {
    append(out, ".  {:04x}: ", at);
    append_hex_row(out, bytes.subspan(at, std::min(kRow, bytes.size() - at)), kRow);
  }
  out += '\n';
}

void append_cpu_and_time(std::string& out, const Recording& recording, const Record& record,
                         const Sample& sample) {
  const auto& events = recording.events();
  const auto known = [&](const Event& event) { return event.known_from <= record.offset; };
  if (record.type != RecordType::kSample && !(known(events[0]) && events[0].attr.sample_id_all)) {
    out += "-1 -1 ";
    return;
  }
  const auto any_has = [&](uint64_t field) {
    return std::any_of(events.begin(), events.end(),
                       [&](const Event& event) { return known(event) && event.has(field); });
  };
  const bool kernel = is_kernel_record(record.type);
  if (any_has(PERF_SAMPLE_CPU)) append(out, "{} ", kernel ? static_cast<uint32_t>(sample.cpu) : 0);
  if (any_has(PERF_SAMPLE_TIME)) append(out, "{} ", kernel ? sample.time : 0);
}

// perf shows -1 where there is no id.
uint64_t shown_id(const Sample& sample) {
  const Event& event = *sample.event;
  const bool known = event.attr.sample_id_all && event.has(PERF_SAMPLE_ID | PERF_SAMPLE_IDENTIFIER);
  return known ? sample.id : UINT64_MAX;
}

void append_read(std::string& out, const Record& record, const Event& event) {
  Fields in = record.body();
  const int32_t pid = in.i32();
  const int32_t tid = in.i32();
  const uint64_t format = event.attr.read_format;
  const Counters counters = read_counters(in.array<uint64_t>(in.rest().size() / 8), format);
  const Counters::Value value = counters.values.empty() ? Counters::Value() : counters.values[0];
  append(out, ": {} {} {} {}\n", pid, tid, printable(event.name), value.count);
  const auto line = [&](uint64_t flag, std::string_view label, uint64_t number) {
    if ((format & flag) != 0) append(out, "... {:<13}: {}\n", label, number);
  };
  line(PERF_FORMAT_TOTAL_TIME_ENABLED, "time enabled", counters.time_enabled);
  line(PERF_FORMAT_TOTAL_TIME_RUNNING, "time running", counters.time_running);
  line(PERF_FORMAT_ID, "id", value.id);
  line(PERF_FORMAT_LOST, "lost", value.lost);
  out += kUnhandled;
}

void append_id_index(std::string& out, const Record& record) {
  const auto entries = read_id_index(record);
  // Recordings of guests have two more words for each entry, after the last.
  Fields guests = record.body();
  guests.bytes(8 + entries.size_bytes());
  const bool has_guests = guests.rest().size() >= 16 * entries.size();
  append(out, " nr: {}\n", entries.size());
  for (const IdIndexEntry& entry : entries) {
    append(out, " ... id: {}  idx: {}  cpu: {}  tid: {}", entry.id, entry.index, entry.cpu,
           entry.tid);
    if (has_guests) {
      append(out, "  machine_pid: {}", static_cast<int64_t>(guests.u64()));
      append(out, "  vcpu: {}", guests.u64());
    }
    out += '\n';
  }
}

void append_auxtrace_info(std::string& out, const AuxtraceInfo& info, bool swapped) {
  append(out, " type: {}\n", static_cast<uint32_t>(info.type));
  const input::Format* format = input::find_format(formats::all(), info.type);
  if (format != nullptr && format->append_description != nullptr) {
    format->append_description(out, info.words, swapped);
  }
}

void append_auxtrace(std::string& out, const Auxtrace& trace) {
  append(out, " size: {}  offset: {}  ref: {}  idx: {}  tid: {}  cpu: {}\n", hex(trace.size),
         hex(trace.offset), hex(trace.reference), trace.index, trace.tid, trace.cpu);
}

void append_thread_map(std::string& out, const std::vector<ThreadMapEntry>& threads) {
  append(out, " nr: {} thread{}: ", threads.size(), threads.size() > 1 ? "s" : "");
  for (size_t i = 0; i < threads.size(); ++i) {
    append(out, "{}{}", i > 0 ? ", " : "", static_cast<int32_t>(threads[i].tid));
  }
  out += '\n';
}

void append_event_update(std::string& out, const EventUpdate& update) {
  using enum EventUpdate::Kind;
  append(out, "\n... id:    {}\n... ", update.id);
  switch (update.kind) {
    case kUnit: return append(out, "unit:  {}\n", printable(update.text));
    case kScale: return append(out, "scale: {:f}\n", update.scale);
    case kName: return append(out, "name:  {}\n", printable(update.text));
    case kCpus: return append(out, "{}\n", range_list(update.cpus));
  }
  out += "unknown type\n";
}

void append_time_conv(std::string& out, const TimeConv& conversion) {
  append(out, "\n... Time Shift      {}\n... Time Muliplier  {}\n... Time Zero       {}\n",
         conversion.shift, conversion.multiplier, conversion.zero);
  if (conversion.extended) {
    append(out, "... Time Cycles     {}\n... Time Mask       {}\n", conversion.cycles,
           hex(conversion.mask));
    append(out, "... Cap Time Zero   {:d}\n... Cap Time Short  {:d}\n", conversion.has_zero,
           conversion.is_short);
  }
  out += kUnhandled;
}

void append_fields(std::string& out, const Recording& recording, const Record& record,
                   const Sample& sample) {
  using enum RecordType;
  switch (record.type) {
    case kSample: return append_sample_dump(out, record, sample, recording.features().arch);
    case kLost:
      return append(out, ": id:{}: lost:{}\n", read_lost(record).id, read_lost(record).count);
    case kLostSamples:
      return append(out, ": id:{}: lost samples :{}\n", shown_id(sample),
                    read_lost_samples(record));
    case kRead: return append_read(out, record, *sample.event);
    case kFinishedRound: return append(out, "\n");
    case kIdIndex: return append_id_index(out, record);
    case kAuxtraceInfo:
      return append_auxtrace_info(out, read_auxtrace_info(record), recording.is_swapped());
    case kAuxtrace: return append_auxtrace(out, read_auxtrace(record));
    case kAuxtraceError: return append_auxtrace_error(out, read_auxtrace_error(record));
    case kThreadMap: return append_thread_map(out, read_thread_map(record));
    case kCpuMap: return append(out, ": {}\n", range_list(read_cpu_map(record)));
    case kEventUpdate: return append_event_update(out, read_event_update(record));
    case kTimeConv: return append_time_conv(out, read_time_conv(record));
    // perf does not even end the line for these.
    case kThrottle:
    case kUnthrottle:
    case kAttr:
    case kEventType:
    case kTracingData:
    case kBuildId:
    case kFeature: return;
    default:
      if (!append_record_fields(out, record)) out += kUnhandled;
  }
}

}  // namespace

void append_dump(std::string& out, const Recording& recording, const Record& record) {
  const bool pipe = recording.is_pipe();
  const std::string offset = hex(record.offset - (pipe ? kPipeHeaderSize : 0));
  const Sample sample = recording.sample(record);
  append(out, "\n{}@{} [{:#x}]: event: {}\n", offset, pipe ? "pipe" : printable(record.file),
         record.bytes.size(), static_cast<uint32_t>(record.type));
  append_raw_bytes(out, record.bytes);
  append_cpu_and_time(out, recording, record, sample);
  append(out, "{} [{:#x}]: PERF_RECORD_{}", offset, record.bytes.size(), record_name(record.type));
  append_fields(out, recording, record, sample);
}

void append_dump_location(std::string& out, std::string_view comm, int32_t tid,
                          std::string_view dso) {
  append(out, " ... thread: {}:{}\n ...... dso: {}\n", printable(comm), tid, printable(dso));
}

}  // namespace branchline::perf_compat
