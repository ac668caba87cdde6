#include "formats/coresight/etm/split_trace.h"

#include <algorithm>
#include <array>
#include <utility>

namespace branchline::formats::coresight::etm {
namespace {

constexpr size_t kSearchStep = 1024;

}  // namespace

void FrameReleaser::add(Bytes done) {
  constexpr size_t kMostRanges = 128;
  ranges_.push_back(done);
  if (ranges_.size() < kMostRanges) return;
  std::ranges::sort(ranges_, {}, &Bytes::data);
  Bytes joined;
  for (const Bytes range : ranges_) {
    if (range.data() == joined.data() + joined.size()) {
      joined = {joined.data(), joined.size() + range.size()};
    } else {
      release_(std::exchange(joined, range));
    }
  }
  release_(joined);
  ranges_.clear();
}

// With the spare slot, even a file that has changed since it was counted is split within bounds.
SplitTrace::SplitTrace(std::vector<Unit> units, std::vector<Slice> slices,
                       std::vector<Piece> pieces, std::function<void(Bytes)> release)
    : units_(std::move(units)),
      slices_(std::move(slices)),
      pieces_(std::move(pieces)),
      slots_(std::min(slices_.size(), kMostSlots)),
      slot_bytes_((slots_.size() + 1) * kSlotSize),
      releaser_(std::move(release)) {}

Bytes SplitTrace::read(const trace::Span& span, size_t from, std::span<uint8_t> room) const {
  room = room.first(std::min(room.size(), span.bytes.size() - from));
  const std::vector<Piece::Part>& parts = pieces_[span.unit].parts;
  if (parts.empty()) return span.bytes.subspan(from, room.size());
  auto part = std::ranges::upper_bound(parts, from, {}, &Piece::Part::end);
  for (size_t done = 0; done < room.size(); ++part) {
    const size_t left = part->end - (from + done);
    const size_t size = std::min(left, room.size() - done);
    copy(*part, part->size - left, room.subspan(done, size));
    done += size;
  }
  return room;
}

void SplitTrace::copy(const Piece::Part& part, size_t skipped, std::span<uint8_t> out) const {
  const Slice& slice = slices_[part.slice];
  const size_t number = part.slice % slots_.size();
  uint8_t* const bytes = &slot_bytes_[number * kSlotSize];
  const std::lock_guard lock(slots_[number].mutex);
  if (std::exchange(slots_[number].slice, &slice) != &slice) {
    std::array<uint8_t, kMostFrames * kFrameSize + kSplitExcess> unwanted;
    std::array<uint8_t*, kTraceIdCount> starts;
    starts.fill(unwanted.data());
    for (const auto [id, offset] : slice.sources) starts[id] = bytes + offset;
    split_frames(slice.frames, slice.first_id, starts);
    const std::lock_guard releasing(releaser_mutex_);
    releaser_.add(slice.frames);
  }
  std::copy_n(bytes + part.offset + skipped, out.size(), out.data());
}

size_t SplitTrace::find_sync(const trace::Span& span, size_t from, size_t end) const {
  std::array<uint8_t, kSearchStep + kSyncSize> room;
  for (; from < end; from += kSearchStep) {
    const size_t size = std::min(kSearchStep, end - from);
    const size_t found = etm::find_sync(read(span, from, room), 0, size);
    if (found != size) return from + found;
  }
  return end;
}

Lookahead SplitTrace::next_timestamp(const trace::Span& span, size_t from,
                                     Compression compression) const {
  std::array<uint8_t, kSearchStep + kMargin> room;
  while (from < span.bytes.size()) {
    const Bytes bytes = read(span, from, room);
    size_t offset = 0;
    const std::optional<uint64_t> timestamp = read_to_timestamp(
        bytes, offset, std::min(kSearchStep, bytes.size()), unit_of(span), compression);
    from += offset;
    if (timestamp) return {from, *timestamp};
  }
  return {from, 0};
}

}  // namespace branchline::formats::coresight::etm
