#include "perfdata/switch_scan.h"

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <unordered_map>

#include "perfdata/sample_layout.h"

namespace branchline::perfdata {
namespace {

// An extent is read as a whole, the other CPUs' records in it included.
constexpr uint64_t kLargestExtent = 24 << 10;
constexpr uint64_t kLargestGap = 4 << 10;
constexpr size_t kBytesAhead = 1024;

bool is_guests(RecordHeader header) {
  const auto mode = static_cast<CpuMode>(header.misc & PERF_RECORD_MISC_CPUMODE_MASK);
  return mode == CpuMode::kGuestKernel || mode == CpuMode::kGuestUser;
}

// The earliest time at which each thread has been named. It may forget one.
class KnownThreads {
 public:
  // Whether a record that is sorted before this one has named the thread.
  bool meet(uint64_t thread, uint64_t time) {
    Entry* const pair = &entries_[2 * (thread * 0x9e3779b97f4a7c15 >> (64 - kPairBits))];
    Entry& entry = pair[pair[0].thread == thread ? 0 : 1];
    if (entry.thread == thread && entry.time <= time) [[likely]] {
      return true;
    }
    if (pair[0].thread != thread) pair[1] = pair[0];
    pair[0] = {thread, time};
    return false;
  }

 private:
  struct Entry {
    uint64_t thread = 0;
    uint64_t time = UINT64_MAX;
  };

  static constexpr int kPairBits = 11;

  std::array<Entry, size_t{2} << kPairBits> entries_;
};

class ExtentBuilder {
 public:
  using Extent = SwitchScanner::Extent;

  explicit ExtentBuilder(std::vector<Extent>& extents) : extents_(extents) {}

  void add(uint16_t cpu, uint64_t begin, uint64_t end, uint64_t time) {
    if (open_ == nullptr || open_->cpu != cpu || !reaches(*open_, begin, end)) [[unlikely]] {
      open(cpu, begin, end, time);
    }
    if (time < open_->last_time) open_->is_ordered = false;
    open_->last_time = time;
    open_->size = end - open_->offset;
  }

 private:
  static bool reaches(const Extent& extent, uint64_t begin, uint64_t end) {
    return end - extent.offset <= kLargestExtent &&
           begin - extent.offset - extent.size <= kLargestGap;
  }

  [[gnu::noinline]] void open(uint16_t cpu, uint64_t begin, uint64_t end, uint64_t time) {
    const auto [latest, is_new] = latest_.try_emplace(cpu);
    if (is_new || !reaches(extents_[latest->second], begin, end)) {
      latest->second = extents_.size();
      extents_.push_back({{begin, time, 0}, time, cpu, true});
    }
    open_ = &extents_[latest->second];
  }

  std::vector<Extent>& extents_;
  std::unordered_map<uint16_t, size_t> latest_;  // by CPU
  Extent* open_ = nullptr;
};

}  // namespace

std::optional<SwitchScanner> SwitchScanner::of(const Recording& recording) {
  if (recording.parts().size() != 1 || recording.is_swapped() || recording.inflow() != nullptr) {
    return std::nullopt;
  }
  constexpr uint64_t kNeeded = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;
  constexpr uint64_t kBeforeCpu =
      PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID;
  const auto layout_of = [](const Event& event) {
    return std::pair<size_t, size_t>(trailer_size(event),
                                     8 * std::popcount(event.attr.sample_type & kBeforeCpu));
  };
  const auto layout = layout_of(recording.events().front());
  for (const Event& event : recording.events()) {
    if (!event.attr.sample_id_all || (event.attr.sample_type & kNeeded) != kNeeded ||
        layout_of(event) != layout) {
      return std::nullopt;
    }
  }
  const Recording::Part& part = recording.parts().front();
  return SwitchScanner(part.input.bytes().first(part.end), layout.first, layout.second);
}

inline size_t SwitchScanner::body_size(RecordHeader header) const {
  using enum RecordType;
  const size_t size = header.type == kSwitchCpuWide || header.type == kItraceStart ? 16
                      : header.type == kSwitch                                     ? 8
                      : header.type == kAux                                        ? 32
                                                                                   : 0;
  return header.size == size + trailer_size_ ? size : 0;
}

inline SwitchScanner::Trailer SwitchScanner::trailer_at(const uint8_t* at) const {
  return {load<uint64_t>(at), load<uint64_t>(at + 8), load<uint32_t>(at + cpu_offset_)};
}

inline bool SwitchScanner::is_usable(RecordHeader header, uint64_t offset, Trailer& trailer) const {
  const size_t body = body_size(header);
  if (body == 0 || offset % 8 != 0) return false;
  trailer = trailer_at(&data_[offset + body]);
  return trailer.time != 0 && trailer.time != Sample::kNoTime && trailer.cpu <= UINT16_MAX;
}

inline uint64_t SwitchScanner::end_of(RecordHeader header, uint64_t offset) const {
  if (header.size < sizeof header || header.size > data_.size() - offset) return 0;
  const uint64_t end = offset + header.size;
  if (header.type != RecordType::kAuxtrace && header.type != RecordType::kTracingData) [[likely]] {
    return end;
  }
  const bool is_trace = header.type == RecordType::kAuxtrace;
  if (header.size < sizeof header + (is_trace ? 8 : 4)) return 0;
  const uint8_t* const field = &data_[offset + sizeof header];
  const uint64_t payload = is_trace ? load<uint64_t>(field) : load<uint32_t>(field);
  return payload <= data_.size() - end ? end + payload : 0;
}

SwitchScanner::Findings SwitchScanner::scan(uint64_t begin, uint64_t stop) const {
  Findings found{begin};
  const auto known = std::make_unique<KnownThreads>();
  ExtentBuilder extents(found.extents);
  Routine routine{begin, begin, 0};
  const SwitchScanner own = *this;  // a copy stays in registers
  uint64_t offset = begin;
  while (offset < stop && own.data_.size() - offset >= sizeof(RecordHeader)) {
    const uint8_t* const record = &own.data_[offset];
    __builtin_prefetch(own.data_.data() + std::min(offset + kBytesAhead, own.data_.size()));
    const auto header = load<RecordHeader>(record);
    const uint64_t end = own.end_of(header, offset);
    if (end == 0) break;
    Trailer trailer{};
    bool is_routine = own.is_usable(header, offset, trailer);
    if (is_routine && header.type == RecordType::kAux) {
      is_routine = load<uint64_t>(record + 24) == 0;  // its flags
    } else if (is_routine) {
      extents.add(trailer.cpu, offset, end, trailer.time);
      if (header.type == RecordType::kItraceStart || is_guests(header)) {
        is_routine = false;
      } else {
        is_routine = known->meet(trailer.thread, trailer.time);
        if (header.type == RecordType::kSwitchCpuWide &&
            !known->meet(load<uint64_t>(record + 8), trailer.time)) {
          is_routine = false;
        }
      }
    }
    if (is_routine) [[likely]] {
      routine.latest_time = std::max(routine.latest_time, trailer.time);
    } else {
      routine.end = offset;
      if (routine.begin != routine.end) found.routines.push_back(routine);
      routine = {end, end, 0};
    }
    offset = end;
  }
  routine.end = found.end = offset;
  if (routine.begin != routine.end) found.routines.push_back(routine);
  return found;
}

// Trace may fill most of the range, so only a few places are looked at.
std::optional<uint64_t> SwitchScanner::guess_start(uint64_t begin, uint64_t stop) const {
  constexpr uint64_t kStride = 128 << 10;
  constexpr uint64_t kReach = 128;
  constexpr uint64_t kTwoRecords = 256;
  const auto looks_usual = [this](uint64_t offset) {
    return body_size(load<RecordHeader>(&data_[offset])) != 0;
  };
  for (; begin + kReach + kTwoRecords < std::min<uint64_t>(stop, data_.size()); begin += kStride) {
    for (uint64_t offset = begin; offset < begin + kReach; offset += 8) {
      if (looks_usual(offset) && looks_usual(offset + load<RecordHeader>(&data_[offset]).size)) {
        return offset;
      }
    }
  }
  return std::nullopt;
}

bool SwitchScanner::notes(const Record& record) const {
  Trailer trailer{};
  return record.mapped && record.type != RecordType::kAux &&
         is_usable(load<RecordHeader>(record.bytes.data()), record.offset, trailer);
}

void SwitchScanner::read(const SwitchExtent& extent, uint16_t cpu,
                         std::vector<ThreadRecord>& records) const {
  for (uint64_t offset = extent.offset, end = 0; offset < extent.offset + extent.size;
       offset = end) {
    const auto header = load<RecordHeader>(&data_[offset]);
    end = end_of(header, offset);
    if (end == 0) return;  // the file has changed since the scan
    Trailer trailer{};
    if (header.type == RecordType::kAux || !is_usable(header, offset, trailer) ||
        trailer.cpu != cpu) {
      continue;
    }
    const bool starts = header.type == RecordType::kItraceStart;
    const bool out = !starts && (header.misc & PERF_RECORD_MISC_SWITCH_OUT) != 0;
    uint64_t thread = trailer.thread;
    if (starts || out) {
      thread = header.type == RecordType::kSwitch ? UINT64_MAX : load<uint64_t>(&data_[offset + 8]);
    }
    const auto [pid, tid] = std::bit_cast<std::array<int32_t, 2>>(thread);
    records.push_back({header.type, out, pid, tid, trailer.time});
  }
}

}  // namespace branchline::perfdata
