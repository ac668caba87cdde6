#pragma once

#include <optional>

#include "formats/pt/config.h"
#include "formats/pt/packet.h"
#include "trace/stream.h"

namespace branchline::formats::pt {

// The packets of one buffer, without padding. Used to look ahead, which perf never does past the
// end of a buffer; times would differ if we did.
class Lookahead {
 public:
  explicit Lookahead(Bytes bytes, uint8_t item_size = 0) : bytes_(bytes), item_size_(item_size) {}

  // A bad packet at the end, too.
  Packet next() {
    while (!bytes_.empty()) {
      const Packet packet = parse_packet(bytes_, item_size_);
      bytes_ = bytes_.subspan(packet.size);
      if (packet.type != PacketType::kPad) return packet;
    }
    return {};
  }

  // The next packet that is more than a timing packet.
  Packet next_untimed();

  // Passes PAD, TIP, short TNT and short CYC packets. Returns their cycles, and updates
  // `after_cyc`.
  uint64_t pass_common(bool& after_cyc);

  Bytes rest() const { return bytes_; }

 private:
  Bytes bytes_;
  uint8_t item_size_;
};

// A place in a stream, with what the next packet's meaning depends on.
struct ReaderState {
  trace::Position position;
  uint8_t item_size = 0;
  bool after_cyc = false;  // whether the last packet, padding aside, was a CYC

  bool operator==(const ReaderState&) const = default;
};

class PacketReader {
 public:
  PacketReader(const trace::Stream& stream, const Errata& errata, ReaderState& state)
      : stream_(stream), errata_(errata), state_(state) {}

  const trace::Span& span() const { return stream_.spans[state_.position.span]; }
  Bytes rest() const { return span().bytes.subspan(state_.position.offset); }
  Lookahead ahead() const { return Lookahead(rest(), state_.item_size); }
  uint64_t offset() const { return stream_.offset_of(state_.position); }
  void skip(size_t bytes) { state_.position.offset += bytes; }

  // The next packet of this span, which must have one. It may be padding.
  Packet read();
  // The next packet other than padding, from spans that continue this one if need be.
  std::optional<Packet> read_on();
  // Puts the last packet back.
  void unread() { state_ = before_; }
  // Whether a CYC came just before the last packet.
  bool followed_cyc() const { return before_.after_cyc; }

 private:
  const trace::Stream& stream_;
  const Errata& errata_;
  ReaderState& state_;
  ReaderState before_;
};

// Erratum SKD007, for bytes that start with a CYC.
inline bool overflow_cuts_cyc(const uint8_t* cyc) {
  return (cyc[0] & 4) != 0 && cyc[1] == kExtendedHeader && cyc[2] == kOverflowOpcode;
}

// The quick loops leave longer ones to the general code, and those that may hide an overflow.
inline bool is_short_cyc(const uint8_t* at) {
  return (at[0] & 3) == 3 && ((at[0] & 4) == 0 || ((at[1] & 1) == 0 && !overflow_cuts_cyc(at)));
}

inline uint64_t read_short_cyc(const uint8_t*& at) {
  const uint64_t has_second = at[0] >> 2 & 1;
  const uint64_t cycles = at[0] >> 3 | has_second * (at[1] >> 1) << 5;
  at += 1 + has_second;
  return cycles;
}

}  // namespace branchline::formats::pt
