#include "emulate/trace_file.h"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "files/binary.h"
#include "files/origin.h"
#include "perfdata/build_id_field.h"
#include "perfdata/clock_reading.h"
#include "perfdata/preamble.h"
#include "perfdata/recorder_notes.h"

namespace branchline::emulate {
namespace {

using perfdata::Feature;
using perfdata::Payload;
using perfdata::RecordType;

constexpr TaskId kIdle{0, 0};

uint64_t nanoseconds(uint64_t cycles) {
  return static_cast<__uint128_t>(cycles) * kTimeMult >> kTimeShift;
}

Payload task_record(TaskId task, TaskId parent, uint64_t time) {
  return Payload().add(task.pid, parent.pid, task.tid, parent.tid, nanoseconds(time));
}

}  // namespace

TraceFile::TraceFile(const FileSettings& settings, const Protocol& protocol)
    : settings_(settings),
      protocol_(protocol),
      hardware_(protocol.describe()),
      writer_(settings.path) {}

std::vector<TraceFile::Event> TraceFile::events() const {
  if (settings_.per_thread) return {Event::kTrace, Event::kTracking};
  return {Event::kTrace, Event::kSwitches, Event::kTracking};
}

// Threads are not known when the header is written, so all of them share one ID for each event.
// Added CPUs share those of the others.
uint64_t TraceFile::id_of(Event event, size_t cpu) const {
  return 1 + static_cast<uint64_t>(event) * ids_per_event() + cpu % ids_per_event();
}

uint32_t TraceFile::number_of(size_t cpu) const {
  return cpu < settings_.cpus.size() ? settings_.cpus[cpu] : cpu;
}

// With Intel PT, perf fails at a switch record that names no CPU.
bool TraceFile::names_cpus() const {
  return !settings_.per_thread || (hardware_.timed && !hardware_.has_sink);
}

perf_event_attr TraceFile::attr_of(Event event) const {
  perf_event_attr attr{};
  attr.type = event == Event::kTrace ? hardware_.pmu_type : uint32_t{PERF_TYPE_SOFTWARE};
  attr.config = event == Event::kTrace ? hardware_.config : uint64_t{PERF_COUNT_SW_DUMMY};
  attr.sample_period = 1;
  attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_IDENTIFIER;
  if (hardware_.timed) attr.sample_type |= PERF_SAMPLE_TIME;
  if (names_cpus()) attr.sample_type |= PERF_SAMPLE_CPU;
  attr.read_format = PERF_FORMAT_ID;
  attr.inherit = !settings_.per_thread;
  attr.exclude_kernel = attr.exclude_hv = attr.exclude_guest = attr.sample_id_all = 1;
  attr.disabled = attr.enable_on_exec = event != Event::kSwitches;
  attr.context_switch = hardware_.timed && settings_.switch_records && event == switch_event();
  attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = event == Event::kTracking;
  return attr;
}

void TraceFile::set_features(size_t cpu_count) {
  const uint32_t cpus = std::max<uint32_t>(std::ranges::max(settings_.cpus) + 1, cpu_count);
  perfdata::describe_machine(
      writer_,
      {.architecture = hardware_.architecture,
       .cpu = "Emulated CPU @ 3.00GHz (times are simulated)",
       .cpuid = hardware_.cpuid,
       .cpus_available = cpus,
       .cpus_online = cpus,
       .pmus = {{PERF_TYPE_SOFTWARE, "software"}, {hardware_.pmu_type, hardware_.pmu}}},
      settings_.command_line);
}

void TraceFile::write_targets(int32_t pid) {
  std::vector<int32_t> cpus(settings_.cpus.begin(), settings_.cpus.end());
  if (settings_.per_thread) cpus = {-1};
  std::vector<perfdata::IdIndexEntry> ids;
  for (const Event event : events()) {
    for (size_t cpu = 0; cpu < cpus.size(); ++cpu) {
      ids.push_back({id_of(event, cpu), cpu, cpus[cpu], event == Event::kSwitches ? -1 : pid});
    }
  }
  perfdata::write_targets(writer_, ids, {&pid, 1}, cpus);
}

void TraceFile::begin(int32_t pid) {
  for (const Event event : events()) {
    std::vector<uint64_t> ids(ids_per_event());
    for (size_t cpu = 0; cpu < ids.size(); ++cpu) ids[cpu] = id_of(event, cpu);
    writer_.add_event(event == Event::kTrace ? hardware_.event : "dummy:u", attr_of(event), ids);
    if (settings_.on_event) settings_.on_event(attr_of(event));
  }
  if (settings_.compression_level != 0) writer_.compress(settings_.compression_level);
  first_pid_ = pid;
  set_features(0);
  writer_.begin();

  const perfdata::CounterClock clock{
      .shift = kTimeShift, .multiplier = kTimeMult, .has_zero = true};
  writer_.write(RecordType::kTimeConv, 0, Payload().add(clock));
  writer_.write(RecordType::kAuxtraceInfo, 0, protocol_.auxtrace_info(!settings_.per_thread));
  write_targets(pid);
  comm({{pid, pid}, 0, 0}, "perf-exec", false);
  writer_.write(RecordType::kFinishedInit, 0, {});
  if (settings_.path == "-") writer_.finish_round();  // from here on, a missing end shows
}

void TraceFile::finish(size_t cpus) {
  set_features(cpus);
  writer_.finish();
}

void TraceFile::write(RecordType type, uint16_t misc, Payload body, Event event,
                      const Origin& origin) {
  body.add(origin.task);
  if (hardware_.timed) body.add(nanoseconds(origin.time));
  if (names_cpus()) body.add(number_of(origin.cpu), uint32_t{0});
  body.add(id_of(event, origin.cpu));
  if (!hardware_.timed || origin.time == 0) return writer_.write(type, misc, body);
  backlog_.add_record(origin.time, type, misc, std::move(body));
}

void TraceFile::comm(const Origin& origin, const std::string& name, bool exec) {
  write(RecordType::kComm, exec ? PERF_RECORD_MISC_COMM_EXEC : 0,
        Payload().add(origin.task).add_name(name), Event::kTracking, origin);
}

void TraceFile::mmap(const Origin& origin, const Mapping& mapping) {
  const bool has_id = settings_.build_ids && !mapping.build_id.empty();
  if (has_id && settings_.on_binary) settings_.on_binary(mapping);
  uint16_t misc = PERF_RECORD_MISC_USER;
  Payload body;
  body.add(origin.task, mapping.start, mapping.end - mapping.start, mapping.offset);
  const auto binary = files::Binary::open(mapping.source);
  // Any other file may be a compiler's cache of code, which goes on changing.
  const bool is_program = binary != nullptr && binary->machine() != 0;
  if (has_id) {
    // Tools look in the header, but that has one ID for each path, and is written last.
    if (listed_.insert(mapping.path).second) writer_.add_build_id(mapping.path, mapping.build_id);
    misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
    body.add(perfdata::build_id_field(mapping.build_id,
                                      is_program ? files::checksum_beside_build_id(*binary) : 0));
  } else {
    body.add(mapping.device_major, mapping.device_minor, mapping.inode,
             is_program ? files::checksum_of(*binary) : 0);
  }
  body.add(uint32_t{PROT_READ | PROT_EXEC}, uint32_t{MAP_PRIVATE}).add_name(mapping.path);
  write(RecordType::kMmap2, misc, body, Event::kTracking, origin);
}

void TraceFile::checkpoint(const Origin& origin, uint64_t monotonic, uint64_t ticks) {
  const perfdata::ClockReading reading{.pid = origin.task.pid,
                                       .tid = origin.task.tid,
                                       .kind = perfdata::ClockReading::Kind::kCheckpoint,
                                       .monotonic = monotonic,
                                       .ticks = ticks,
                                       .time = nanoseconds(origin.time)};
  write(RecordType::kRead, 0, Payload().add(reading), Event::kTracking, origin);
}

void TraceFile::fork(const Origin& origin, TaskId child) {
  write(RecordType::kFork, 0, task_record(child, origin.task, origin.time), Event::kTracking,
        origin);
}

void TraceFile::exit(const Origin& origin, TaskId parent) {
  write(RecordType::kExit, 0, task_record(origin.task, parent, origin.time), Event::kTracking,
        origin);
}

void TraceFile::itrace_start(const Origin& origin) {
  write(RecordType::kItraceStart, 0, Payload().add(origin.task), Event::kTrace, origin);
}

void TraceFile::switch_between(const Origin& leaving, TaskId entering, uint16_t misc) {
  if (!hardware_.timed || !settings_.switch_records) return;
  if (settings_.per_thread) {
    const bool is_out = entering.tid == kIdle.tid;
    return write(RecordType::kSwitch, is_out ? PERF_RECORD_MISC_SWITCH_OUT | misc : 0, {},
                 switch_event(), {is_out ? leaving.task : entering, leaving.cpu, leaving.time});
  }
  write(RecordType::kSwitchCpuWide, PERF_RECORD_MISC_SWITCH_OUT | misc, Payload().add(entering),
        Event::kSwitches, leaving);
  constexpr uint64_t kCyclesBetweenRecords = 100;
  write(RecordType::kSwitchCpuWide, 0, Payload().add(leaving.task), Event::kSwitches,
        {entering, leaving.cpu, leaving.time + kCyclesBetweenRecords});
}

void TraceFile::switch_in(const Origin& origin) {
  switch_between({kIdle, origin.cpu, origin.time}, origin.task,
                 PERF_RECORD_MISC_SWITCH_OUT_PREEMPT);
}

void TraceFile::switch_out(const Origin& origin, bool preempted) {
  switch_between(origin, kIdle, preempted ? PERF_RECORD_MISC_SWITCH_OUT_PREEMPT : 0);
}

void TraceFile::trace(const Origin& origin, TracePlace place, std::vector<uint8_t> bytes) {
  constexpr uint64_t kNoFlags = 0;
  write(RecordType::kAux, 0, Payload().add(place.offset, uint64_t{bytes.size()}, kNoFlags),
        Event::kTrace, origin);
  const perfdata::Auxtrace record{
      .offset = place.offset,
      .index = place.buffer,
      .tid = settings_.per_thread ? origin.task.tid : first_pid_,
      .cpu = settings_.per_thread ? -1 : static_cast<int32_t>(number_of(place.buffer))};
  backlog_.add_trace({record, place.start, origin.time, std::move(bytes)});
}

void TraceFile::loss(std::string_view message) {
  const perfdata::EmulationNote note{.kind = perfdata::EmulationNote::Kind::kNotTraced};
  write(RecordType::kRead, 0, Payload().add(note).add_name(message), Event::kTracking,
        {kIdle, 0, 0});
}

void TraceFile::total(uint64_t instructions) {
  write(RecordType::kRead, 0, Payload().add(perfdata::EmulationNote{.count = instructions}),
        Event::kTracking, {kIdle, 0, 0});
}

}  // namespace branchline::emulate
