#include "input/survey.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "input/jit_code.h"
#include "input/kernel_code.h"
#include "input/switch_index.h"
#include "perfdata/limits.h"
#include "perfdata/records.h"

namespace branchline::input {
namespace {

using perfdata::kMostRings;
using perfdata::RecordType;
using Kind = Survey::ThreadChange::Kind;

// Where `next_pid` lies in a sched_switch sample, by the format text in the recording.
std::optional<size_t> find_next_pid(const perfdata::Features& features) {
  const auto section = features.sections.find(perfdata::Feature::kTracingData);
  if (section == features.sections.end()) return std::nullopt;
  const Bytes bytes = section->second.fields.rest();
  const std::string_view text = as_text(bytes);
  constexpr std::string_view kField = " next_pid;\toffset:";
  const size_t field = text.find(kField, text.find("name: sched_switch\n"));
  if (field == std::string_view::npos) return std::nullopt;
  const std::string_view number = text.substr(field + kField.size());
  return parse_unsigned(number.substr(0, number.find(';')));
}

}  // namespace

const perfdata::Event& traced_event(const perfdata::Recording& recording, const Survey& survey,
                                    uint64_t pmu_type, std::string_view hardware) {
  for (const perfdata::Event& event : recording.events()) {
    if (event.attr.type == pmu_type) return event;
  }
  throw file_error(recording.name(), survey.info->offset,
                   fmt::format("no event belongs to the {} description", hardware));
}

bool reports_lost_trace(const perfdata::Record& record) {
  return record.type == RecordType::kAux &&
         (perfdata::read_aux(record).flags & PERF_AUX_FLAG_TRUNCATED) != 0;
}

Survey::Survey(const perfdata::Recording& recording, Formats formats, history::History& history,
               const files::ImageOptions& search, std::unique_ptr<SwitchIndex> index,
               RecordObserver on_record)
    : switch_index(std::move(index)),
      recording_(recording),
      formats_(formats),
      history_(history),
      on_record_(std::move(on_record)),
      cursor_(recording, switch_index.get()),
      jit_code_(std::make_unique<JitCode>(recording, search, history, now_, sideband)),
      kernel_code_(std::make_unique<KernelCode>(recording, search, history)),
      next_pid_offset_(find_next_pid(recording.features())) {
  history.add_build_ids(recording.features());
  catch_up();
  if (switch_index) switch_index->finish();
}

Survey::~Survey() = default;

bool Survey::traces_kernel() const {
  if (!info || info->format == nullptr || info->words.empty()) return false;
  const uint64_t type = info->format->pmu_type(info->words);
  return std::ranges::any_of(recording_.events(), [&](const perfdata::Event& event) {
    return event.attr.type == type && !event.attr.exclude_kernel;
  });
}

void Survey::catch_up() {
  jit_code_->read_more();
  while (const perfdata::Record* record = cursor_.next()) {
    const perfdata::Sample sample = recording_.sample(*record);
    losses.take(*record, sample, now_.moment);
    if (!counts(*record)) {
      add_uncounted(*record, sample);
      continue;
    }
    const uint64_t latest = now_.time;
    if (cursor_.was_overtaken()) now_.time = sample.time;
    jit_code_->before(*record, sample);
    kernel_code_->before(*record, [this] { return traces_kernel(); });
    if (sample.time != perfdata::Sample::kNoTime) now_.time = std::max(now_.time, sample.time);
    add(*record, sample, now_);
    history_.apply(*record, sample, ++now_.moment);
    jit_code_->after(*record);
    if (info && on_record_) on_record_(*record, sample, history_, now_.moment, now_.time);
    now_.time = std::max(now_.time, latest);
  }
  if (recording_.inflow() == nullptr) jit_code_->finish();
  record_count = now_.moment;
}

bool Survey::counts(const perfdata::Record& record) const {
  return !switch_index ||
         (record.type != RecordType::kSwitch && record.type != RecordType::kSwitchCpuWide &&
          record.type != RecordType::kAux);
}

void Survey::add_uncounted(const perfdata::Record& record, const perfdata::Sample& sample) {
  const uint64_t time = sample.time != perfdata::Sample::kNoTime ? sample.time : 0;
  add(record, sample, {std::max(now_.time, time), now_.moment});
  history_.apply(record, sample, now_.moment);
}

void Survey::add_thread_change(const perfdata::Record& record, int32_t cpu, ThreadChange change) {
  if (!switch_index || !switch_index->has(record)) thread_changes[cpu].push_back(change);
}

void Survey::add(const perfdata::Record& record, const perfdata::Sample& sample, Instant instant) {
  switch (record.type) {
    case RecordType::kSample: return add_sample(record, sample, instant);
    case RecordType::kFinishedRound:
      settled_time = std::exchange(round_time_, instant.time);
      return;
    case RecordType::kAuxtraceError: has_reports = true; return;
    case RecordType::kAux:
      has_reports = has_reports || reports_lost_trace(record);
      fragments.push_back(
          {perfdata::read_aux(record), instant, sample.cpu, {sample.pid, sample.tid}});
      return;
    case RecordType::kAuxOutputHwId:
      hardware_ids.emplace_back(sample.cpu, perfdata::read_aux_output_hw_id(record));
      return;
    case RecordType::kTimeConv: time_conversion = perfdata::read_time_conv(record); return;
    case RecordType::kLostSamples: lost_samples += perfdata::read_lost_samples(record); return;
    case RecordType::kRead:
      if (perfdata::is_window_note(record)) window = perfdata::read_window_note(record);
      break;
    case RecordType::kExit: exits.emplace(perfdata::read_task(record).tid, instant.moment); break;
    case RecordType::kAuxtraceInfo: {
      const auto [type, words] = perfdata::read_auxtrace_info(record);
      info = {type, find_format(formats_, type), {words.begin(), words.end()}, record.offset};
      return;
    }
    case RecordType::kAuxtrace: {
      const perfdata::Auxtrace header = perfdata::read_auxtrace(record);
      return add_buffer(
          header.index, header.cpu, header.tid,
          {.bytes = record.payload, .reference = header.reference, .offset = header.offset});
    }
    case RecordType::kIdIndex:
      for (const auto& entry : perfdata::read_id_index(record)) rings_[entry.id] = entry;
      return;
    case RecordType::kItraceStart: {
      const auto [pid, tid] = perfdata::read_itrace_start(record);
      add_thread_change(record, sample.cpu, {instant, Kind::kTraceStart, {pid, tid}});
      break;
    }
    case RecordType::kSwitch:
    case RecordType::kSwitchCpuWide: {
      const perfdata::Switch change = perfdata::read_switch(record);
      add_thread_change(
          record, sample.cpu,
          change.out ? ThreadChange{instant, Kind::kSwitchOut, {change.other_pid, change.other_tid}}
                     : ThreadChange{instant, Kind::kSwitchIn, {sample.pid, sample.tid}});
      // It changes no name or map, so it need not bring forward the records that overtook it.
      if (cursor_.was_overtaken() || !counts(record)) return;
      break;
    }
    case RecordType::kMmap:
    case RecordType::kMmap2:
      if (const auto map = perfdata::read_mmap(record); map.path.starts_with("[kernel.kallsyms]")) {
        kernel_text = map.start;
      }
      break;
    default: break;
  }
  sideband.push_back(instant);
}

void Survey::add_sample(const perfdata::Record& record, const perfdata::Sample& sample,
                        Instant instant) {
  has_reports = true;
  if (next_pid_offset_ && sample.event->name == "sched:sched_switch" &&
      sample.raw.size() >= sizeof(int32_t) &&
      *next_pid_offset_ <= sample.raw.size() - sizeof(int32_t)) {
    const auto tid = load<int32_t>(&sample.raw[*next_pid_offset_]);
    thread_changes[sample.cpu].push_back({instant, Kind::kTracepoint, {-1, tid}});
  }
  if (sample.aux.empty()) return;
  const Bytes bytes =
      record.mapped ? sample.aux : copies_.emplace_back(sample.aux.begin(), sample.aux.end());
  const Buffer buffer{
      .bytes = bytes, .sampled = instant, .sampled_thread = {sample.pid, sample.tid}};
  if (const auto ring = rings_.find(sample.id); ring != rings_.end()) {
    add_buffer(ring->second.index, ring->second.cpu, ring->second.tid, buffer);
  } else {
    add_buffer(sample.cpu, sample.cpu, sample.tid, buffer);
  }
}

void Survey::add_buffer(uint32_t index, int32_t cpu, int32_t tid, Buffer buffer) {
  buffer.number = buffer_count_++;
  queues.try_emplace(index, Queue{cpu, tid}).first->second.buffers.push_back(buffer);
  if (queues.size() > kMostRings) {
    throw Error("{}: is past the limit of {} rings of trace", recording_.name(), kMostRings);
  }
}

}  // namespace branchline::input
