#include "output/pack/excerpt_file.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "perfdata/cursor.h"
#include "perfdata/header_copy.h"
#include "perfdata/records.h"

namespace branchline::output::pack {
namespace {

using perfdata::Record;
using perfdata::RecordType;
using perfdata::Sample;

// The others build the history, and are kept whatever their time.
bool is_passing(RecordType type) {
  using enum RecordType;
  return type == kSample || type == kSwitch || type == kSwitchCpuWide || type == kItraceStart ||
         type == kAux || type == kRead || type == kLost || type == kLostSamples ||
         type == kThrottle || type == kUnthrottle;
}

bool has_time(const Sample& sample) { return sample.time != 0 && sample.time != Sample::kNoTime; }

class ExcerptWriter {
 public:
  ExcerptWriter(const perfdata::Recording& recording, const query::Excerpt& excerpt,
                perfdata::Writer& writer)
      : recording_(recording), excerpt_(excerpt), writer_(writer) {
    for (const query::Excerpt::Part& part : excerpt.parts) {
      for (const Bytes bytes : part.trace) trace_.emplace(bytes.data(), bytes.size());
      uint64_t& start = starts_.try_emplace(part.cpu, part.start).first->second;
      start = std::min(start, part.start);
      end_ = std::max(end_, part.end);
    }
    survey();
  }

  void write() {
    bool has_window = false;
    bool has_stacks = false;
    const auto add_notes = [&](bool with_stacks) {
      if (!std::exchange(has_window, true)) {
        write_note(body_of(perfdata::WindowNote{excerpt_.window.start, excerpt_.window.end}), 0);
      }
      if (!with_stacks || std::exchange(has_stacks, true)) return;
      for (const perfdata::StackNote& stack : excerpt_.stacks) {
        write_note(body_of(stack), excerpt_.window.start);
      }
    };
    uint64_t size_at_round = writer_.size();
    for (perfdata::OrderedCursor cursor(recording_); const Record* record = cursor.next();) {
      const Sample sample = recording_.sample(*record);
      if (is_kernel_record(record->type)) {
        add_notes(has_time(sample) && sample.time >= excerpt_.window.start);
      }
      if (record->type == RecordType::kAuxtrace) {
        write_trace(*record);
      } else if (record->type == RecordType::kFinishedRound) {
        if (writer_.size() == size_at_round) continue;
        writer_.write(record->type, 0, {});
        size_at_round = writer_.size();
      } else if (keeps(*record, sample)) {
        writer_.write(record->type, record->misc,
                      perfdata::Payload().add_bytes(record->body().rest()));
      }
    }
    add_notes(true);
  }

 private:
  using Kind = std::tuple<int32_t, RecordType, const perfdata::Event*>;  // with its CPU

  // From when the decoder needs a CPU's records.
  uint64_t start_on(int32_t cpu) const {
    uint64_t start = excerpt_.window.start;
    for (const int32_t key : {cpu, -1}) {
      if (const auto found = starts_.find(key); found != starts_.end()) {
        start = std::min(start, found->second);
      }
    }
    return start;
  }

  // Finds the record of each kind that is in force when the trace begins, such as the switch that
  // says whose trace it is, and the parts of the rings that are kept.
  void survey() {
    uint64_t buffer_bytes = 0;
    std::vector<std::pair<perfdata::Auxtrace, Bytes>> buffers;
    for (perfdata::FileCursor cursor(recording_); const Record* record = cursor.next();) {
      if (record->type == RecordType::kAuxtrace) {
        buffer_bytes += record->payload.size();
        if (wanted_of(record->payload).empty()) continue;
        buffers.emplace_back(perfdata::read_auxtrace(*record), record->payload);
      }
      if (!is_passing(record->type)) continue;
      const Sample sample = recording_.sample(*record);
      if (!has_time(sample) || sample.time >= start_on(sample.cpu)) continue;
      uint64_t& latest = in_force_[{sample.cpu, record->type, sample.event}];
      latest = std::max(latest, sample.time);
    }
    // Buffers that repeat each other, or that hold frames, are of use only as a whole.
    cuts_buffers_ = buffer_bytes == excerpt_.stream_bytes;
    for (const auto& [header, payload] : buffers) {
      const Bytes kept = kept_of(payload);
      const auto start = static_cast<int64_t>(header.offset) + (kept.data() - payload.data());
      const int64_t end = start + std::ssize(kept);
      auto& range =
          rings_.try_emplace(perfdata::ring_key(header.cpu, header.tid), start, end).first->second;
      range = {std::min(range.first, start), std::max(range.second, end)};
    }
  }

  Bytes wanted_of(Bytes buffer) const {
    const auto first = trace_.lower_bound(buffer.data());
    const auto end = trace_.lower_bound(buffer.data() + buffer.size());
    if (first == end) return {};
    const auto [last, size] = *std::prev(end);
    return {first->first, std::min(last + size, buffer.data() + buffer.size())};
  }

  Bytes kept_of(Bytes buffer) const {
    const Bytes wanted = wanted_of(buffer);
    return cuts_buffers_ || wanted.empty() ? wanted : buffer;
  }

  void write_trace(const Record& record) {
    const Bytes kept = kept_of(record.payload);
    if (kept.empty()) return;
    perfdata::Auxtrace header = perfdata::read_auxtrace(record);
    // Padding goes in front, since a packet may go on in the next buffer.
    constexpr std::array<uint8_t, 8> kPadding{};
    const size_t skipped = kept.data() - record.payload.data();
    const Bytes padding = Bytes(kPadding).first(skipped % kPadding.size());
    header.offset += skipped - padding.size();
    writer_.write_auxtrace(header, padding, kept);
    recording_.release(kept);
  }

  bool describes_kept_trace(const perfdata::Aux& aux, const Sample& sample) const {
    const auto ring = perfdata::find_ring(rings_, sample.cpu, sample.tid);
    if (ring == rings_.end()) return false;
    const auto start = static_cast<int64_t>(aux.end() - aux.size);
    const auto end = static_cast<int64_t>(aux.end());
    return start < ring->second.second && end > ring->second.first;
  }

  bool keeps(const Record& record, const Sample& sample) {
    if (perfdata::belongs_in_header(record.type) || perfdata::is_window_note(record) ||
        perfdata::is_stack_note(record)) {
      return false;
    }
    if (!is_passing(record.type)) return true;
    const query::TimeRange& window = excerpt_.window;
    if (record.type == RecordType::kAux) {
      return describes_kept_trace(perfdata::read_aux(record), sample) ||
             (sample.time >= window.start && sample.time <= window.end);
    }
    if (!has_time(sample)) return true;
    // A thread that is in the kernel at the end of the window counts as such only if that ends.
    const bool is_switch =
        record.type == RecordType::kSwitch || record.type == RecordType::kSwitchCpuWide;
    if (is_switch && sample.time > window.end)
      return perfdata::read_switch(record).out && switched_after_.insert(sample.tid).second;
    const auto in_force = in_force_.find({sample.cpu, record.type, sample.event});
    return (in_force == in_force_.end() || sample.time >= in_force->second) &&
           sample.time <= (sample.aux.empty() ? window.end : end_);
  }

  // With an ID of 0 it belongs to the first event.
  void write_note(perfdata::Payload body, uint64_t time) {
    const perfdata::Event& event = recording_.events().front();
    if (event.attr.sample_id_all) {
      const auto field = [&](uint64_t bit, uint64_t value) {
        if (event.has(bit)) body.add(value);
      };
      field(PERF_SAMPLE_TID, UINT64_MAX);
      field(PERF_SAMPLE_TIME, time);
      for (const uint64_t bit :
           {PERF_SAMPLE_ID, PERF_SAMPLE_STREAM_ID, PERF_SAMPLE_CPU, PERF_SAMPLE_IDENTIFIER}) {
        field(bit, 0);
      }
    }
    writer_.write(RecordType::kRead, 0, body);
  }

  const perfdata::Recording& recording_;
  const query::Excerpt& excerpt_;
  perfdata::Writer& writer_;
  std::map<const uint8_t*, size_t> trace_;
  std::map<int32_t, uint64_t> starts_;  // by CPU
  uint64_t end_ = 0;
  std::map<Kind, uint64_t> in_force_;
  std::map<perfdata::RingKey, std::pair<int64_t, int64_t>> rings_;
  std::set<int32_t> switched_after_;  // by tid
  bool cuts_buffers_ = false;
};

}  // namespace

InputFile write_excerpt(const perfdata::Recording& recording, const query::Excerpt& excerpt,
                        Warnings& warnings) {
  const Descriptor file(open_temporary_file());
  if (!file) throw system_error("cannot create a temporary file");
  const std::string name = "a temporary file";
  perfdata::Writer writer(fmt::format("/proc/self/fd/{}", file.get()), name);
  perfdata::begin_copy(recording, {}, writer, warnings);
  // Shares of the time then refer to the window.
  writer.set_feature(perfdata::Feature::kSampleTime,
                     perfdata::Payload().add(excerpt.span.start, excerpt.span.end));
  ExcerptWriter(recording, excerpt, writer).write();
  writer.finish();
  return {file.get(), static_cast<size_t>(lseek(file.get(), 0, SEEK_END)), name,
          recording.parts().front().input.modified()};
}

}  // namespace branchline::output::pack
