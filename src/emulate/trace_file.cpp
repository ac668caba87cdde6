#include "emulate/trace_file.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <utility>

#include "files/binary.h"
#include "files/origin.h"
#include "perfdata/build_id_field.h"
#include "perfdata/clock_reading.h"
#include "perfdata/preamble.h"
#include "perfdata/recorder_notes.h"
#include "perfdata/records.h"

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
    : settings_(settings), protocol_(protocol), hardware_(protocol.describe()) {
  if (settings.keeper == nullptr) {
    backlog_.emplace(writer_.emplace(settings.path));
    return;
  }
  // A shared sink has the trace of all CPUs between two sync points of one.
  const bool shares_sink = hardware_.has_sink && !settings.per_thread;
  Keeper::Head head{
      .per_cpu = !settings.per_thread,
      .has_sink = hardware_.has_sink,
      .sync_distance = 2 * hardware_.sync_period * (shares_sink ? settings.cpus.size() : 1),
      .begin = [this](perfdata::Writer& writer) { write_head(writer); },
      .finish = [this](perfdata::Writer& writer) { write_end(writer); }};
  for (const Event event : events()) head.events.add({attr_of(event), ids_of(event)});
  settings.keeper->open(std::move(head));
}

std::vector<TraceFile::Event> TraceFile::events() const {
  if (settings_.per_thread) return {Event::kTrace, Event::kTracking};
  return {Event::kTrace, Event::kSwitches, Event::kTracking};
}

// Threads are not known when the header is written, so all of them share one ID for each event.
// Added CPUs share those of the others.
uint64_t TraceFile::id_of(Event event, size_t cpu) const {
  return 1 + static_cast<uint64_t>(event) * ids_per_event() + cpu % ids_per_event();
}

std::vector<uint64_t> TraceFile::ids_of(Event event) const {
  std::vector<uint64_t> ids(ids_per_event());
  for (size_t cpu = 0; cpu < ids.size(); ++cpu) ids[cpu] = id_of(event, cpu);
  return ids;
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

void TraceFile::set_features(perfdata::Writer& writer) const {
  const uint32_t cpus = std::max<uint32_t>(std::ranges::max(settings_.cpus) + 1, cpu_count_);
  perfdata::describe_machine(
      writer,
      {.architecture = hardware_.architecture,
       .cpu = "Emulated CPU @ 3.00GHz (times are simulated)",
       .cpuid = hardware_.cpuid,
       .cpus_available = cpus,
       .cpus_online = cpus,
       .pmus = {{PERF_TYPE_SOFTWARE, "software"}, {hardware_.pmu_type, hardware_.pmu}}},
      settings_.command_line);
}

void TraceFile::write_targets(perfdata::Writer& writer) const {
  const int32_t pid = first_pid_;
  std::vector<int32_t> cpus(settings_.cpus.begin(), settings_.cpus.end());
  if (settings_.per_thread) cpus = {-1};
  std::vector<perfdata::IdIndexEntry> ids;
  for (const Event event : events()) {
    for (size_t cpu = 0; cpu < cpus.size(); ++cpu) {
      ids.push_back({id_of(event, cpu), cpu, cpus[cpu], event == Event::kSwitches ? -1 : pid});
    }
  }
  perfdata::write_targets(writer, ids, {&pid, 1}, cpus);
}

void TraceFile::write_head(perfdata::Writer& writer) const {
  for (const Event event : events()) {
    writer.add_event(event == Event::kTrace ? hardware_.event : "dummy:u", attr_of(event),
                     ids_of(event));
  }
  if (settings_.compression_level != 0) writer.compress(settings_.compression_level);
  set_features(writer);
  writer.begin();

  const perfdata::CounterClock clock{
      .shift = kTimeShift, .multiplier = kTimeMult, .has_zero = true};
  writer.write(RecordType::kTimeConv, 0, Payload().add(clock));
  writer.write(RecordType::kAuxtraceInfo, 0, protocol_.auxtrace_info(!settings_.per_thread));
  write_targets(writer);
}

void TraceFile::write_end(perfdata::Writer& writer) const {
  std::vector<const decltype(build_ids_)::value_type*> files(build_ids_.size());
  for (const auto& file : build_ids_) files[file.second.first] = &file;
  for (const auto* file : files) writer.add_build_id(file->first, file->second.second);
  set_features(writer);
  writer.finish();
}

void TraceFile::begin(int32_t pid) {
  first_pid_ = pid;
  for (const Event event : events()) {
    if (settings_.on_event) settings_.on_event(attr_of(event));
  }
  writer_ ? write_head(*writer_) : settings_.keeper->begin();
  comm({{pid, pid}, 0, 0}, "perf-exec", false);
  if (!writer_) return;
  writer_->write(RecordType::kFinishedInit, 0, {});
  if (settings_.path == "-") writer_->finish_round();  // from here on, a missing end shows
}

void TraceFile::finish(int wait_status) {
  // No thread gets to see SIGKILL.
  if (writer_ && WIFSIGNALED(wait_status) && !has_told_death_) {
    const perfdata::ThreadNote note{
        .head = {.pid = first_pid_, .tid = -1, .kind = perfdata::NoteKind::kDied},
        .value = static_cast<uint64_t>(WTERMSIG(wait_status))};
    write(RecordType::kRead, 0, Payload().add(note), Event::kTracking, {kIdle, 0, 0});
  }
  writer_ ? write_end(*writer_) : settings_.keeper->finish(first_pid_, wait_status);
}

void TraceFile::discard() {
  if (writer_) writer_->discard();
}

void TraceFile::write(RecordType type, uint16_t misc, Payload body, Event event,
                      const Origin& origin) {
  body.add(origin.task);
  if (hardware_.timed) body.add(nanoseconds(origin.time));
  if (names_cpus()) body.add(number_of(origin.cpu), uint32_t{0});
  body.add(id_of(event, origin.cpu));
  if (settings_.keeper != nullptr) {
    const auto size = static_cast<uint16_t>(sizeof(perfdata::RecordHeader) + body.bytes().size());
    return settings_.keeper->add_records(
        Payload().add(perfdata::RecordHeader{type, misc, size}).add_bytes(body.bytes()).bytes());
  }
  if (!hardware_.timed || origin.time == 0) return writer_->write(type, misc, body);
  backlog_->add_record(origin.time, type, misc, std::move(body));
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
    build_ids_.try_emplace(mapping.path, build_ids_.size(), mapping.build_id);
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

void TraceFile::write_note(const Origin& origin, perfdata::ThreadNote note) {
  note.head.pid = origin.task.pid;
  note.head.tid = origin.task.tid;
  write(RecordType::kRead, 0, Payload().add(note), Event::kTracking, origin);
}

void TraceFile::explain_switch(const Origin& origin, perfdata::ThreadNote note) {
  if (hardware_.timed && settings_.switch_records) write_note(origin, note);
}

void TraceFile::death(const Origin& origin, int signal) {
  if (origin.task.pid == first_pid_) has_told_death_ = true;
  write_note(origin,
             {.head = {.kind = perfdata::NoteKind::kDied}, .value = static_cast<uint64_t>(signal)});
}

void TraceFile::trace(const Origin& origin, TracePlace place, std::vector<uint8_t> bytes) {
  // Of a ring that is overwritten, the kernel gives the offset of the end.
  const bool overwrites = settings_.keeper != nullptr;
  const perfdata::Aux aux{place.offset + (overwrites ? bytes.size() : 0), bytes.size(),
                          overwrites ? uint64_t{PERF_AUX_FLAG_OVERWRITE} : 0};
  write(RecordType::kAux, 0, Payload().add(aux), Event::kTrace, origin);
  const perfdata::Auxtrace record{
      .offset = place.offset,
      .reference = origin.time,
      .index = place.buffer,
      .tid = settings_.per_thread ? origin.task.tid : first_pid_,
      .cpu = settings_.per_thread ? -1 : static_cast<int32_t>(number_of(place.buffer))};
  if (overwrites) return settings_.keeper->add_trace(record, bytes);
  backlog_->add_trace({record, place.start, origin.time, std::move(bytes)});
}

void TraceFile::keep(perfdata::Trigger trigger, uint64_t time) const {
  if (hardware_.timed) trigger.time = nanoseconds(time);
  settings_.keeper->keep(std::move(trigger));
}

void TraceFile::loss(std::string_view message) {
  const perfdata::NoteHead note{.kind = perfdata::NoteKind::kNotTraced};
  write(RecordType::kRead, 0, Payload().add(note).add_name(message), Event::kTracking,
        {kIdle, 0, 0});
}

void TraceFile::total(uint64_t instructions) {
  if (settings_.keeper != nullptr) return;  // no snapshot has them all
  const perfdata::NoteHead note{.count = instructions, .kind = perfdata::NoteKind::kTotal};
  write(RecordType::kRead, 0, Payload().add(note), Event::kTracking, {kIdle, 0, 0});
}

}  // namespace branchline::emulate
