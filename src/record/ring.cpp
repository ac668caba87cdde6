#include "record/ring.h"

#include <sys/ioctl.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <ranges>
#include <utility>

#include "record/host.h"

namespace branchline::record {
namespace {

// Long enough to hold time stamps, so that a later turn of the ring does not repeat it.
constexpr size_t kWitnessSize = 64 << 10;

// The bytes before the head are read only after it, and the tail moves only after they were read.
uint64_t read_head(__u64& head) { return std::atomic_ref(head).load(std::memory_order_acquire); }
void write_tail(__u64& tail, uint64_t value) {
  std::atomic_ref(tail).store(value, std::memory_order_release);
}

// The newest bytes before `end`.
RingSpan span_of(Bytes ring, uint64_t end, uint64_t size) {
  size = std::min<uint64_t>(size, ring.size());
  const size_t start = (end - size) & (ring.size() - 1);
  const size_t first = std::min<size_t>(size, ring.size() - start);
  return {end - size, ring.subspan(start, first), ring.first(size - first)};
}

}  // namespace

RingSpan RingSpan::part(size_t start, size_t end) const {
  const size_t border = first.size();
  return {offset + start, first.first(std::min(end, border)).subspan(std::min(start, border)),
          second.first(std::max(end, border) - border).subspan(std::max(start, border) - border)};
}

Bytes RingSpan::joined(size_t start, size_t size, std::vector<uint8_t>& spare) const {
  if (start + size <= first.size()) return first.subspan(start, size);
  if (start >= first.size()) return second.subspan(start - first.size(), size);
  const Bytes front = first.subspan(start);
  spare.resize(size);
  std::copy_n(second.begin(), size - front.size(),
              std::copy(front.begin(), front.end(), spare.begin()));
  return spare;
}

perfdata::Record first_record(Bytes records) {
  if (records.size() < sizeof(perfdata::RecordHeader)) return {};
  const auto header = load<perfdata::RecordHeader>(records.data());
  if (header.size < sizeof header || header.size > records.size()) return {};
  return {.type = header.type,
          .misc = header.misc,
          .bytes = records.first(header.size),
          .file = "the kernel's ring"};
}

// A mapping that cannot be written is how the kernel is told to overwrite.
Ring::Ring(int event, Layout layout) : event_(event) {
  constexpr int kWritable = PROT_READ | PROT_WRITE;
  const size_t aux_offset = page_size() + layout.data_size;
  void* start =
      mmap(nullptr, aux_offset, layout.backward ? PROT_READ : kWritable, MAP_SHARED, event, 0);
  if (start == MAP_FAILED) throw Refused{errno};
  control_ = static_cast<perf_event_mmap_page*>(start);
  data_ = {static_cast<const uint8_t*>(start) + page_size(), layout.data_size};
  if (layout.aux_size == 0) return;

  const auto refuse = [&] {
    const Refused refused{errno};
    munmap(start, aux_offset);
    return refused;
  };
  if (layout.backward && mprotect(start, aux_offset, kWritable) != 0) throw refuse();
  control_->aux_offset = aux_offset;
  control_->aux_size = layout.aux_size;
  const int access = layout.overwrite ? PROT_READ : kWritable;
  const void* aux = mmap(nullptr, layout.aux_size, access, MAP_SHARED, event, aux_offset);
  if (aux == MAP_FAILED) throw refuse();
  aux_ = {static_cast<const uint8_t*>(aux), layout.aux_size};
  if (layout.overwrite) witness_.resize(std::min(kWitnessSize, aux_.size()));
}

Ring::~Ring() {
  if (!aux_.empty()) munmap(const_cast<uint8_t*>(aux_.data()), aux_.size());
  munmap(control_, page_size() + data_.size());
}

RingSpan Ring::records() const {
  const uint64_t head = read_head(control_->data_head);
  return span_of(data_, head, head - control_->data_tail);
}

void Ring::release_records(const RingSpan& records) {
  write_tail(control_->data_tail, records.offset + records.size());
}

// The newest record starts at the head, which counts down. While the kernel goes on, it writes over
// the oldest, and a little ahead of the head that it has published.
std::vector<uint8_t> Ring::records_since(
    uint64_t& head, bool is_paused,
    const std::function<bool(const perfdata::Record&)>& is_wanted) const {
  const uint64_t newest = read_head(control_->data_head);
  const uint64_t size = std::min<uint64_t>(std::exchange(head, newest) - newest, data_.size());
  const RingSpan span = span_of(data_, newest + size, size);
  std::vector<uint8_t> copy(span.first.begin(), span.first.end());
  copy.insert(copy.end(), span.second.begin(), span.second.end());
  const uint64_t unsafe =
      is_paused ? 0 : newest - read_head(control_->data_head) + data_.size() / 8;
  copy.resize(std::min<uint64_t>(size, data_.size() - std::min<uint64_t>(unsafe, data_.size())));

  std::vector<Bytes> wanted;
  for_each_record(copy, [&](const perfdata::Record& record) {
    if (is_wanted(record)) wanted.push_back(record.bytes);
  });
  std::vector<uint8_t> records;
  for (const Bytes one : std::views::reverse(wanted)) {
    records.insert(records.end(), one.begin(), one.end());
  }
  return records;
}

void Ring::pause(bool paused) const { ioctl(event_, PERF_EVENT_IOC_PAUSE_OUTPUT, paused ? 1 : 0); }

RingSpan Ring::trace() const {
  if (aux_.empty()) return {};
  const uint64_t head = read_head(control_->aux_head);
  return span_of(aux_, head, head - control_->aux_tail);
}

void Ring::release_trace(const RingSpan& trace) {
  write_tail(control_->aux_tail, trace.offset + trace.size());
}

// Some drivers count every byte in the head. Others, Intel PT's among them, give only its place in
// the ring. For those, the trace has gone all the way round if the witness has changed in a part
// that the head did not pass on its way here.
uint64_t Ring::snapshot_end(uint64_t head) const {
  if (head >= aux_.size() && head >= last_snapshot_end_) return head;
  const uint64_t moved = (head - last_snapshot_end_) & (aux_.size() - 1);
  const size_t untouched = std::min<size_t>(witness_.size(), aux_.size() - moved);
  std::vector<uint8_t> spare;
  const Bytes now = span_of(aux_, last_snapshot_end_, untouched).joined(0, untouched, spare);
  const bool wrapped = !std::equal(now.begin(), now.end(), witness_.end() - untouched);
  return last_snapshot_end_ + moved + (wrapped ? aux_.size() : 0);
}

RingSpan Ring::snapshot(size_t limit) {
  if (aux_.empty()) return {};
  const uint64_t end = snapshot_end(read_head(control_->aux_head));
  const uint64_t added = end - std::exchange(last_snapshot_end_, end);
  const RingSpan newest = span_of(aux_, end, witness_.size());
  std::copy(newest.second.begin(), newest.second.end(),
            std::copy(newest.first.begin(), newest.first.end(), witness_.begin()));
  return span_of(aux_, end, std::min<uint64_t>(added, limit));
}

// The kernel changes `lock` whenever it changes the other fields.
perfdata::CounterClock Ring::clock() const {
  const std::atomic_ref lock(control_->lock);
  for (;;) {
    const uint32_t before = lock.load(std::memory_order_acquire);
    const perfdata::CounterClock clock{.shift = control_->time_shift,
                                       .multiplier = control_->time_mult,
                                       .zero = control_->time_zero,
                                       .cycles = control_->time_cycles,
                                       .mask = control_->time_mask,
                                       .has_zero = control_->cap_user_time_zero != 0,
                                       .is_short = control_->cap_user_time_short != 0};
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (before % 2 == 0 && lock.load(std::memory_order_acquire) == before) {
      return clock.has_zero ? clock : perfdata::CounterClock{};
    }
  }
}

}  // namespace branchline::record
