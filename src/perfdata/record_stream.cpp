#include "perfdata/record_stream.h"

#include <algorithm>

#include "base/error.h"
#include "base/fields.h"
#include "base/prefetch.h"
#include "perfdata/byte_order.h"

namespace branchline::perfdata {
namespace {

bool is_compressed(RecordType type) {
  return type == RecordType::kCompressed || type == RecordType::kCompressed2;
}

}  // namespace

RecordStream::RecordStream(const Recording& recording, const Recording::Part& part,
                           PageTracker& pages, Scope scope, Skimmer* skimmer)
    : recording_(recording),
      part_(part),
      pages_(pages),
      scope_(scope),
      skimmer_(skimmer),
      swapped_(recording.is_swapped()),
      offset_(part.start),
      end_(part.end),
      record_{.file = part.input.name().c_str()} {}

const Record* RecordStream::next() {
  while (true) {
    unpacking_ = unpacking_ && frame_unpacked();
    if (!unpacking_ && !frame_stored()) {
      if (unpacking_) continue;  // the start of a compressed record
      return nullptr;
    }
    if (is_compressed(record_.type)) {
      if (scope_ == Scope::kAll) unpack();
    } else if (prepare()) {
      return &record_;
    }
  }
}

RecordHeader RecordStream::header_at(const uint8_t* bytes) const {
  const auto header = load<RecordHeader>(bytes);
  if (!swapped_) return header;
  return {static_cast<RecordType>(byte_swap(static_cast<uint32_t>(header.type))),
          byte_swap(header.misc), byte_swap(header.size)};
}

void RecordStream::frame(RecordHeader header, const uint8_t* bytes, uint64_t offset, bool mapped) {
  record_.type = header.type;
  record_.misc = header.misc;
  record_.mapped = mapped;
  record_.bytes = {bytes, header.size};
  record_.payload = {};
  record_.offset = offset;
}

bool RecordStream::frame_stored() {
  if (offset_ == end_ && !stopped_) end_ = part_.end;  // a live pipe may have grown
  if (skimmer_ != nullptr && offset_ < end_) offset_ = skimmer_->pass(offset_);
  const Bytes rest = part_.input.bytes().subspan(offset_, end_ - offset_);
  if (rest.empty()) {
    if (recording_.inflow() != nullptr) return false;
    const bool inside_record = decompressor_ && !decompressor_->peek(0).empty();
    return (inside_record || part_.ending == Recording::Ending::kCut) && stop_early(offset_);
  }
  if (rest.size() < sizeof(RecordHeader)) return stop_early(offset_);
  const RecordHeader header = header_at(rest.data());
  if (header.size > rest.size()) return unpack_what_is_left(header, rest);
  if (header.size < sizeof header) {
    // A recorder that died may leave zeros after its last record.
    if (part_.ending == Recording::Ending::kUnfinished) return stop_early(offset_);
    // So may a copy that was given its size first, or a machine that lost power.
    if (std::ranges::all_of(rest, [](uint8_t byte) { return byte == 0; })) {
      return stop_early(offset_, true);
    }
    throw file_error(record_.file, offset_, fmt::format("record has size {}", header.size));
  }
  frame(header, rest.data(), offset_, true);
  pages_.touch(record_.bytes);
  offset_ += header.size;
  // Samples tend to have one size, and the next header is known only once this one has come.
  constexpr size_t kRecordsAhead = 8;
  prefetch(&rest[std::min(kRecordsAhead * header.size, rest.size() - 1)]);
  const bool has_payload =
      header.type == RecordType::kAuxtrace || header.type == RecordType::kTracingData;
  return !has_payload || frame_payload();
}

bool RecordStream::frame_payload() {
  Fields in = record_.body();
  in.set_swapped(swapped_);
  const uint64_t stated = record_.type == RecordType::kAuxtrace ? in.u64() : in.u32();
  record_.payload = part_.input.bytes().subspan(offset_, std::min(stated, end_ - offset_));
  offset_ += record_.payload.size();
  if (record_.payload.size() == stated) return true;
  stop_early(record_.offset);
  return record_.type == RecordType::kAuxtrace;  // the start of a trace is still of use
}

bool RecordStream::frame_unpacked() {
  Bytes rest = decompressor_->peek(sizeof(RecordHeader));
  if (rest.size() < sizeof(RecordHeader)) return false;
  const RecordHeader header = header_at(rest.data());
  const uint64_t offset = decompressor_->container().offset;
  if (header.size < sizeof header || header.type == RecordType::kAuxtrace ||
      is_compressed(header.type)) {
    throw file_error(record_.file, offset, "compressed record has damaged contents");
  }
  rest = decompressor_->peek(header.size);
  if (rest.size() < header.size) return false;
  frame(header, rest.data(), offset, false);
  decompressor_->consume(header.size);
  return true;
}

void RecordStream::unpack() {
  Fields in = record_.body();
  in.set_swapped(swapped_);
  const bool padded = record_.type == RecordType::kCompressed2;
  if (!decompressor_) decompressor_.emplace();
  decompressor_->feed(record_, padded ? in.bytes(in.u64()) : in.rest());
  unpacking_ = true;
}

// Always false. A compressed record that is cut may still hold whole ones.
bool RecordStream::unpack_what_is_left(RecordHeader header, Bytes rest) {
  const size_t head = sizeof header + (header.type == RecordType::kCompressed2 ? 8 : 0);
  if (is_compressed(header.type) && scope_ == Scope::kAll && rest.size() > head) {
    frame({header.type, header.misc, static_cast<uint16_t>(rest.size())}, rest.data(), offset_,
          true);
    Fields in = record_.body();
    in.set_swapped(swapped_);
    const uint64_t stated = head > sizeof header ? in.u64() : rest.size();
    if (!decompressor_) decompressor_.emplace();
    decompressor_->feed(record_, in.bytes(std::min<uint64_t>(stated, in.rest().size())));
    unpacking_ = true;
  }
  return stop_early(offset_);
}

// Aligns and swaps the framed record. False if it is to be skipped.
bool RecordStream::prepare() {
  if (!is_known(record_.type)) [[unlikely]] {
    recording_.warn(fmt::format("{}: skipping records of unknown type {}", recording_.name(),
                                static_cast<uint32_t>(record_.type)));
    return false;
  }
  const auto skip_orphan = [this] {
    recording_.warn(fmt::format("{}: skipping samples that belong to no event", recording_.name()));
    return false;
  };
  const Event* event = nullptr;
  if (is_kernel_record(record_.type)) {
    if (scope_ == Scope::kToolRecords) return false;
    event = recording_.event_table().of(record_, swapped_);
    if (event == nullptr) [[unlikely]] {
      return skip_orphan();
    }
  }
  if (swapped_ || reinterpret_cast<uintptr_t>(record_.bytes.data()) % 8 != 0) {
    copy_.resize(std::max(copy_.size(), (record_.bytes.size() + 7) / 8));
    std::memcpy(copy_.data(), record_.bytes.data(), record_.bytes.size());
    record_.bytes = {reinterpret_cast<const uint8_t*>(copy_.data()), record_.bytes.size()};
    record_.mapped = false;
    if (swapped_) swap_record(record_, event);
    // Where events disagree on the id's place, swapping by one's layout changes it.
    if (event != nullptr && recording_.event_table().of(record_) != event) return skip_orphan();
  }
  return true;
}

// Always false. `offset` is that of the first record that is not whole.
bool RecordStream::stop_early(uint64_t offset, bool at_zeros) {
  if (!stopped_) recording_.note_cut(part_, offset, at_zeros ? offset : end_);
  stopped_ = true;
  end_ = offset_;
  return false;
}

}  // namespace branchline::perfdata
