#include "emulate/backlog.h"

#include <algorithm>
#include <utility>

namespace branchline::emulate {
namespace {

constexpr size_t kMostBytes = 32 << 20;
constexpr size_t kBytesPerEntry = 200;

}  // namespace

void Backlog::add_record(uint64_t time, perfdata::RecordType type, uint16_t misc,
                         perfdata::Payload body) {
  size_ += kBytesPerEntry;
  records_.emplace(time, Record{type, misc, std::move(body)});
}

void Backlog::add_trace(Piece piece) {
  size_ += kBytesPerEntry + piece.bytes.size();
  pieces_[piece.place.index].push_back(std::move(piece));
}

void Backlog::write_records(uint64_t limit) {
  perfdata::Payload all;  // at once, so that they can be compressed
  while (!records_.empty() && records_.begin()->first <= limit) {
    const auto entry = records_.extract(records_.begin());
    const auto& [type, misc, body] = entry.mapped();
    const auto size = static_cast<uint16_t>(sizeof(perf_event_header) + body.bytes().size());
    all.add(perf_event_header{static_cast<uint32_t>(type), misc, size}).add_bytes(body.bytes());
    latest_written_ = std::max(latest_written_, entry.key());
    size_ -= kBytesPerEntry;
  }
  if (!all.bytes().empty()) writer_.write_records(all.bytes());
}

void Backlog::write_pieces(std::deque<Piece>& pieces, uint64_t limit) {
  if (pieces.front().start > limit) return;
  perfdata::Auxtrace place = pieces.front().place;
  std::vector<uint8_t> bytes;
  for (; !pieces.empty() && pieces.front().start <= limit; pieces.pop_front()) {
    const Piece& piece = pieces.front();
    bytes.insert(bytes.end(), piece.bytes.begin(), piece.bytes.end());
    place.reference = piece.end;
    size_ -= kBytesPerEntry + piece.bytes.size();
  }
  writer_.write_auxtrace(place, bytes);
}

void Backlog::write_trace(uint32_t buffer) {
  if (auto entry = pieces_.extract(buffer)) write_pieces(entry.mapped(), UINT64_MAX);
}

void Backlog::finish_round(uint64_t horizon) {
  const uint64_t limit = size_ > kMostBytes ? UINT64_MAX : horizon;
  // When a pipe pauses, its reader decodes all the trace that it has, and needs the records for it.
  uint64_t record_limit = limit;
  for (const auto& [buffer, pieces] : pieces_) {
    for (auto piece = pieces.begin(); piece != pieces.end() && piece->start <= limit; ++piece) {
      record_limit = std::max(record_limit, piece->end);
    }
  }
  write_records(record_limit);
  for (auto& [buffer, pieces] : pieces_) write_pieces(pieces, limit);
  std::erase_if(pieces_, [](const auto& entry) { return entry.second.empty(); });

  // A round's end says that all has come that is older than the round before.
  if (horizon < latest_of_last_round_) return writer_.commit();
  writer_.finish_round();
  latest_of_last_round_ = latest_written_;
}

}  // namespace branchline::emulate
