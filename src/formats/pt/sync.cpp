#include "formats/pt/sync.h"

#include <algorithm>

#include "formats/pt/packet_reader.h"

namespace branchline::formats::pt {
namespace {

constexpr uint8_t kPsb[kPsbSize] = {2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82,
                                    2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82};

// perf pads each buffer with zeros to a multiple of 8 bytes.
constexpr size_t kMaxPadding = 7;

Bytes from_next_psb(Bytes bytes) { return from_first_psb(bytes.subspan(1)); }

struct StatedTsc {
  uint64_t value;
  size_t bytes_after;
};

std::optional<StatedTsc> stated_tsc(Bytes bytes) {
  Lookahead packets(bytes);
  for (;;) {
    const Packet packet = packets.next();
    if (packet.type == PacketType::kTsc) return StatedTsc{packet.payload, packets.rest().size()};
    if (packet.type == PacketType::kBad || packet.type == PacketType::kPsbEnd) return std::nullopt;
  }
}

// The last PSB may be cut short before its TSC; the one before it is not.
std::optional<StatedTsc> last_stated_tsc(Bytes bytes) {
  Bytes last;
  Bytes before_last;
  for (Bytes at = from_first_psb(bytes); !at.empty(); at = from_next_psb(at)) {
    before_last = last;
    last = at;
  }
  const auto tsc = stated_tsc(last);
  return tsc ? tsc : stated_tsc(before_last);
}

// `repeated` bytes of `later` line up with the end of `earlier`, but for the latter's padding.
Novelty continuation(Bytes earlier, Bytes later, size_t repeated) {
  const Bytes tail = earlier.last(kMaxPadding);
  const Bytes copy = later.first(repeated).last(kMaxPadding);
  const size_t padding = tail.end() - std::mismatch(tail.begin(), tail.end(), copy.begin()).first;
  return {later.subspan(repeated - padding), true};
}

Novelty remove_overlap_by_time(Bytes earlier, Bytes later) {
  const auto last = last_stated_tsc(earlier);
  if (!last) return {later, false};
  for (Bytes at = later; !at.empty(); at = from_next_psb(at)) {
    const auto tsc = stated_tsc(at);
    if (!tsc) continue;
    const auto ahead = static_cast<int64_t>((tsc->value - last->value) << 8);  // wraps at 56 bits
    if (ahead > 0) return {at, false};
    if (ahead == 0 && tsc->bytes_after >= last->bytes_after) {
      return continuation(earlier, at, at.size() - (tsc->bytes_after - last->bytes_after));
    }
  }
  return {};
}

Novelty remove_overlap_by_content(Bytes earlier, Bytes later) {
  for (Bytes tail = from_first_psb(earlier); !tail.empty(); tail = from_next_psb(tail)) {
    if (tail.size() > later.size()) continue;
    Bytes unpadded = tail;
    while (unpadded.back() == 0 && tail.size() - unpadded.size() < kMaxPadding) {
      unpadded = unpadded.first(unpadded.size() - 1);
    }
    if (std::equal(unpadded.begin(), unpadded.end(), later.begin())) {
      return continuation(earlier, later, tail.size());
    }
  }
  return {later, false};
}

}  // namespace

Bytes from_first_psb(Bytes bytes) {
  // memmem picks its vector instructions at run time.
  const void* found = bytes.empty() ? nullptr : memmem(bytes.data(), bytes.size(), kPsb, kPsbSize);
  if (found == nullptr) return {};
  return bytes.subspan(static_cast<const uint8_t*>(found) - bytes.data());
}

std::optional<uint64_t> tsc_at_psb(Bytes bytes) {
  const auto tsc = stated_tsc(bytes);
  return tsc ? std::optional(tsc->value) : std::nullopt;
}

Novelty remove_overlap(Bytes earlier, Bytes later, bool has_tsc) {
  later = from_first_psb(later);
  return has_tsc ? remove_overlap_by_time(earlier, later)
                 : remove_overlap_by_content(earlier, later);
}

}  // namespace branchline::formats::pt
