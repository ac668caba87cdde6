// Finds the trace units and fragments of a perf.data, whether perf or simpleperf wrote it.

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "formats/coresight/description.h"
#include "formats/coresight/fragments.h"

namespace branchline::formats::coresight {
namespace {

using etm::Unit;
using Info = CoreSightInfo;

constexpr int64_t kFrameSize = 16;
constexpr uint8_t kTraceIdMask = 0x7f;

Unit unit_of(const Info::Cpu& cpu) {
  const auto word = [&](size_t index) { return static_cast<uint32_t>(cpu.parameter(index)); };
  Unit unit{.trace_id = static_cast<uint8_t>(word(1) & kTraceIdMask), .config = word(0)};
  if (cpu.magic == Info::kEtm3) {
    constexpr uint32_t kPtmArchitecture = 3;
    unit.idr0 = word(3);
    unit.idr1 = word(2);
    unit.kind = (unit.idr0 >> 8 & 0xf) == kPtmArchitecture ? Unit::Kind::kPtm : Unit::Kind::kEtm3;
    unit.names_threads = (unit.config >> 14 & 3) != 0;
    return unit;
  }
  unit.kind = cpu.magic == Info::kEte ? Unit::Kind::kEte : Unit::Kind::kEtm4;
  unit.names_threads = unit.thread_is_vmid() || (unit.config >> 6 & 1) != 0;
  unit.idr0 = word(2);
  unit.idr1 = word(3);
  unit.idr2 = word(4);
  unit.idr8 = word(5);
  if (cpu.magic == Info::kEte) unit.architecture = word(7);
  return unit;
}

// Whether its timestamps come from the counter that perf's clock does.
bool has_virtual_timestamps(const Info::Cpu& cpu) {
  return cpu.magic != Info::kEtm3 && cpu.parameter(cpu.magic == Info::kEte ? 8 : 7) == 1;
}

class Reader {
 public:
  Reader(const perfdata::Recording& recording, const input::Survey& survey, Warnings& warnings)
      : recording_(recording), survey_(survey), warnings_(warnings) {}

  CoreSight read(bool trusts_timestamps) {
    const Info info = read_coresight_info(survey_.info->words);
    if (!info.problem.empty()) throw refusal(info.problem);
    const auto& events = recording_.events();
    const auto traced = std::find_if(events.begin(), events.end(), [&](const auto& event) {
      return event.attr.type == info.pmu_type;
    });
    if (traced == events.end()) throw refusal("no event belongs to the CoreSight description");

    out_.name = recording_.name();
    out_.event = *traced;
    out_.release = [&recording = recording_](Bytes bytes) { recording.release(bytes); };
    const std::string_view arch = recording_.features().arch;
    if (arch.starts_with("arm") && arch != "arm64" && survey_.kernel_text != 0) {
      out_.kernel_start = survey_.kernel_text;
    }
    for (const Info::Cpu& cpu : info.cpus) {
      out_.units.push_back(unit_of(cpu));
      out_.cpus.push_back(static_cast<int32_t>(cpu.number));
    }
    read_hardware_ids();
    read_clock(trusts_timestamps ||
               std::all_of(info.cpus.begin(), info.cpus.end(), has_virtual_timestamps));
    for (const auto& [cpu, changes] : survey_.thread_changes) {
      std::copy_if(
          changes.begin(), changes.end(), std::back_inserter(out_.thread_changes[cpu]),
          [](const input::Survey::ThreadChange& change) { return change.thread.tid != -1; });
    }
    find_fragments();
    return std::move(out_);
  }

 private:
  // A ring's buffers by their offsets. Those are signed, since a wrapped snapshot may begin before
  // the ring's start.
  struct Ring {
    const input::Survey::Queue* queue;
    std::multimap<int64_t, Bytes> buffers;
    std::optional<int64_t> end;  // of the last fragment
    uint64_t flags = 0;          // of its AUX record
  };

  Error refusal(std::string_view problem) const {
    return file_error(recording_.name(), survey_.info->offset, problem);
  }

  std::optional<uint32_t> unit_on(int32_t cpu) const {
    const auto found = std::find(out_.cpus.begin(), out_.cpus.end(), cpu);
    if (found == out_.cpus.end()) return std::nullopt;
    return found - out_.cpus.begin();
  }

  // Where the kernel tells the trace IDs, those in the description are only perf's guess.
  void read_hardware_ids() {
    sink_ids_.resize(out_.units.size());
    if (survey_.hardware_ids.empty()) return;
    for (Unit& unit : out_.units) unit.trace_id = 0;
    for (const auto& [cpu, id] : survey_.hardware_ids) {
      if (id >> 60 != 0) {
        throw Error("{}: AUX_OUTPUT_HW_ID records of version {} are not supported", out_.name,
                    id >> 60);
      }
      const std::optional<uint32_t> unit = unit_on(cpu);
      if (!unit) {
        throw Error("{}: an AUX_OUTPUT_HW_ID record is for CPU {}, which has no trace unit",
                    out_.name, cpu);
      }
      out_.units[*unit].trace_id = id & kTraceIdMask;
      if (id >> 56 != 0) sink_ids_[*unit] = static_cast<uint32_t>(id >> 8);
    }
  }

  void read_clock(bool is_perf_clock) {
    const std::optional<perfdata::TimeConv>& conversion = survey_.time_conversion;
    if (!is_perf_clock) {
      const uint64_t last = survey_.fragments.empty() ? 0 : survey_.fragments.back().instant.time;
      out_.scale = {.multiplier = 0, .zero = last};
    } else if (conversion && conversion->multiplier != 0) {
      if (conversion->shift >= 64)
        throw Error("{}: TIME_CONV has an impossible time shift", out_.name);
      out_.scale = {conversion->shift, conversion->multiplier, conversion->zero};
    }
  }

  // The units whose trace a fragment from that CPU can hold.
  size_t sink_of(int32_t cpu, bool framed) {
    const auto [entry, is_new] = sinks_.try_emplace({cpu, framed}, out_.sinks.size());
    if (!is_new) return entry->second;
    const std::optional<uint32_t> own = unit_on(cpu);
    std::vector<uint32_t>& units = out_.sinks.emplace_back();
    if (!framed) units.push_back(own.value_or(0));
    for (uint32_t unit = 0; framed && unit < out_.units.size(); ++unit) {
      if (!own || !sink_ids_[*own] || sink_ids_[unit] == sink_ids_[*own]) units.push_back(unit);
    }
    return entry->second;
  }

  void find_fragments() {
    std::map<perfdata::RingKey, Ring> rings;
    for (const auto& [index, queue] : survey_.queues) {
      Ring& ring =
          rings.try_emplace(perfdata::ring_key(queue.cpu, queue.tid), Ring{&queue}).first->second;
      for (const input::Survey::Buffer& buffer : queue.buffers) {
        if (!buffer.sampled && !buffer.bytes.empty())
          ring.buffers.emplace(buffer.offset, buffer.bytes);
      }
    }
    uint64_t missing = 0;
    for (const input::Survey::Fragment& record : survey_.fragments) {
      const auto ring = perfdata::find_ring(rings, record.cpu, record.thread.tid);
      if (record.aux.size != 0 && (ring == rings.end() || !add_described(ring->second, record)))
        ++missing;
      lost_ = lost_ || (record.aux.flags & PERF_AUX_FLAG_TRUNCATED) != 0;
    }
    // A damaged file has had its warning.
    if (missing != 0 && !recording_.is_damaged()) {
      warnings_.add(
          fmt::format("{}: the trace of {} AUX records is not in the file", out_.name, missing));
    }
    for (const auto& [key, ring] : rings) add_undescribed(ring);
    for (CoreSight::Fragment& fragment : out_.fragments) {
      if (!fragment.framed || !recording_.is_damaged()) continue;
      fragment.bytes = fragment.bytes.first(fragment.bytes.size() / kFrameSize * kFrameSize);
    }
    std::sort(out_.fragments.begin(), out_.fragments.end(), [](const auto& a, const auto& b) {
      return std::pair(a.moment, a.bytes.data()) < std::pair(b.moment, b.bytes.data());
    });
  }

  // Adds what the buffers hold of an AUX record's trace. False if that is nothing.
  bool add_described(Ring& ring, const input::Survey::Fragment& record) {
    constexpr int64_t kFar = int64_t{1} << 60;
    const bool framed = (record.aux.flags & kUnframedFlag) == 0;
    const bool overwrites = record.aux.overwrites();
    const auto size = static_cast<int64_t>(std::min<uint64_t>(record.aux.size, kFar));
    // In snapshot mode the offset is that of the end.
    const int64_t start =
        std::clamp(static_cast<int64_t>(record.aux.offset), -kFar, kFar) - (overwrites ? size : 0);
    const int64_t end = start + size;
    const std::optional<int64_t> seen = std::exchange(ring.end, end);
    ring.flags = record.aux.flags;
    int64_t at = seen && *seen > start && *seen < end ? *seen : start;
    lost_ = lost_ || (overwrites && seen != at);

    const size_t before = out_.fragments.size();
    auto next = ring.buffers.upper_bound(at);
    if (next != ring.buffers.begin()) --next;
    while (next != ring.buffers.end() && next->first < end && at < end) {
      const auto [offset, bytes] = *next++;
      int64_t stop = std::min(end, offset + std::ssize(bytes));
      // A buffer's padding overlaps the next one.
      if (stop < end && next != ring.buffers.end()) stop = std::min(stop, next->first);
      if (offset > at) lost_ = true;
      at = std::max(at, offset);
      if (framed) at += ((overwrites ? end : start) - at) & (kFrameSize - 1);
      if (at >= stop) continue;
      const int32_t cpu = ring.queue->cpu != -1 ? ring.queue->cpu : record.cpu;
      out_.fragments.push_back({bytes.subspan(at - offset, stop - at), static_cast<uint64_t>(at),
                                sink_of(cpu, framed), framed, std::exchange(lost_, false),
                                record.instant.moment, ring_tid(ring), record.thread, cpu});
      at = stop;
    }
    return out_.fragments.size() != before;
  }

  // Without AUX records, buffers are taken whole and as framed. Those after the last AUX record,
  // whose own were cut off, are taken to be like it.
  void add_undescribed(const Ring& ring) {
    const input::Survey::Queue& queue = *ring.queue;
    const bool framed = (ring.flags & kUnframedFlag) == 0;
    for (const input::Survey::Buffer& buffer : queue.buffers) {
      const bool is_later = !ring.end || ((ring.flags & PERF_AUX_FLAG_OVERWRITE) == 0 &&
                                          static_cast<int64_t>(buffer.offset) >= *ring.end);
      if (buffer.bytes.empty() || !(is_later || buffer.sampled)) continue;
      out_.fragments.push_back(
          {.bytes = buffer.bytes,
           .offset = buffer.offset,
           .sink = sink_of(queue.cpu, framed),
           .framed = framed,
           .follows_loss = buffer.sampled.has_value(),
           .moment = buffer.sampled ? buffer.sampled->moment : survey_.record_count,
           .ring_tid = ring_tid(ring),
           .thread = buffer.sampled ? buffer.sampled_thread : trace::ThreadId{-1, queue.tid}});
    }
  }

  static int32_t ring_tid(const Ring& ring) { return ring.queue->cpu == -1 ? ring.queue->tid : -1; }

  const perfdata::Recording& recording_;
  const input::Survey& survey_;
  Warnings& warnings_;
  CoreSight out_;
  std::vector<std::optional<uint32_t>> sink_ids_;  // by unit
  std::map<std::pair<int32_t, bool>, size_t> sinks_;
  bool lost_ = false;  // since the last fragment
};

}  // namespace

CoreSight read_coresight(const perfdata::Recording& recording, const input::Survey& survey,
                         bool trusts_timestamps, Warnings& warnings) {
  return Reader(recording, survey, warnings).read(trusts_timestamps);
}

}  // namespace branchline::formats::coresight
