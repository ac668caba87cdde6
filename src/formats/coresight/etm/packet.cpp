#include "formats/coresight/etm/packet.h"

#include <algorithm>
#include <cstring>

namespace branchline::formats::coresight::etm {
namespace {

using Kind = Packet::Kind;

constexpr std::array<uint8_t, kSyncSize> kSync = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80};
constexpr size_t kMostBytesRead = 40;
constexpr uint8_t kMore = 0x80;

// Reads without bounds checks: the caller provides kMostBytesRead.
class Parser {
 public:
  Parser(const uint8_t* at, const Unit& unit, Compression& compression, Packet& packet)
      : at_(at), unit_(unit), compression_(compression), packet_(packet) {}

  // Gives the packet's end.
  const uint8_t* parse() {
    packet_.kind = read(*at_++);
    return at_;
  }

 private:
  Kind read(uint8_t header) {
    switch (header >> 4) {
      case 0x0: return read_control(header);
      case 0x1: return cycles(header & 3, (header >> 2 & 3) + 1);
      case 0x2:
      case 0x3: return read_speculation(header);
      case 0x4:
      case 0x5:
      case 0x6: return Kind::kBad;
      case 0x7: return Kind::kIgnored;  // padding and events
      case 0x8: return read_with_context(header);
      case 0x9: return read_address(header) ? Kind::kPlace : Kind::kBad;
      case 0xa: return read_skip(header);
      case 0xb: return read_source_address(header);
      default: packet_.atoms = kAtomsOfHeader[header - kFirstAtomHeader]; return Kind::kAtoms;
    }
  }

  Kind read_control(uint8_t header) {
    constexpr size_t kInstrumentationSize = 9;
    switch (header) {
      case 0x00: return read_extension();
      case 0x01: return read_trace_info();
      case 0x02:
      case 0x03:
        packet_.value = compression_.timestamp =
            read_timestamp(at_, compression_.timestamp, header == 0x03);
        return Kind::kTimestamp;
      case 0x04: return Kind::kTraceOn;
      case 0x06: return read_exception();
      case 0x07: return is_ete() ? Kind::kBad : Kind::kExceptionReturn;
      case 0x09: at_ += is_ete() ? kInstrumentationSize : 0; return if_ete(Kind::kIgnored);
      case 0x0a: return if_ete(Kind::kTransactionStart);
      case 0x0b: return if_ete(Kind::kIgnored);
      case 0x0c:
      case 0x0d: {
        const uint32_t least = header == 0x0d ? unit_.speculation_depth() - 15 : 1;
        const uint8_t payload = *at_++;
        return cycles(payload & 0xf, least + (payload >> 4));
      }
      case 0x0e:
      case 0x0f:
        if (unit_.cycle_counts_commit()) packet_.commits = read_number(5);
        if (header == 0x0e) packet_.value = compression_.cycle_threshold + read_number(3);
        return Kind::kCycles;
      default: return Kind::kBad;
    }
  }

  Kind read_extension() {
    if (at_[0] == 0x03 || at_[0] == 0x05) return *at_++ == 0x03 ? Kind::kDiscard : Kind::kOverflow;
    if (std::memcmp(at_ - 1, kSync.data(), kSyncSize) != 0) return Kind::kBad;
    at_ += kSyncSize - 1;
    return Kind::kSync;
  }

  Kind read_trace_info() {
    const uint32_t present = read_number(5);
    std::array<uint32_t, 5> sections{};
    for (size_t i = 0; i < sections.size(); ++i) {
      if ((present >> i & 1) != 0) sections[i] = read_number(5);
    }
    packet_.value = sections[2];
    compression_.cycle_threshold = sections[3];
    compression_.addresses = {};
    return Kind::kTraceInfo;
  }

  Kind read_exception() {
    constexpr unsigned kTransactionFailure = 0x18;
    const uint8_t info = *at_++;
    packet_.value = info >> 1 & 0x1f;
    if (is_ete() && (packet_.value == 0 || packet_.value == kTransactionFailure)) {
      ++at_;
      return packet_.value == 0 ? Kind::kReset : Kind::kTransactionFailure;
    }
    if ((info & kMore) != 0) packet_.value |= (*at_++ & 0x1f) << 5;
    // The one address is also the target of the last branch, so nothing ran in between.
    packet_.at_target = (info & 0x41) == 0x40;
    return Kind::kException;
  }

  Kind cycles(uint32_t excess, uint32_t commits) {
    packet_.value = compression_.cycle_threshold + excess;
    if (unit_.cycle_counts_commit()) packet_.commits = commits;
    return Kind::kCycles;
  }

  Kind read_speculation(uint8_t header) {
    constexpr std::array<Atoms, 4> kAtoms = {{{0, 0}, {1, 1}, {3, 2}, {0, 1}}};
    if (header < 0x2d) return Kind::kBad;
    if (header == 0x2d) {
      packet_.commits = read_number(5);
      return Kind::kCommit;
    }
    packet_.mispredicted = header != 0x2e;
    if (header < 0x30) {
      packet_.value = read_number(5);
    } else if (header < 0x38) {
      packet_.value = header >> 2 & 1;
      packet_.atoms = kAtoms[header & 3];
    } else {
      packet_.value = (header >> 1 & 3) + 2;
      packet_.atoms = kAtoms[header & 1];
    }
    return Kind::kCancel;
  }

  Kind read_with_context(uint8_t header) {
    constexpr uint8_t k64Bit = 0x10;
    switch (header) {
      case 0x80:                         // the context is unchanged
      case 0x88: return Kind::kIgnored;  // marks the place of the next timestamp
      case 0x81: break;
      case 0x82:
      case 0x83:
        compression_.is_64_bit = (at_[4] & k64Bit) != 0;
        read_address(kAddress32 + header - 0x82);
        break;
      case 0x85:
      case 0x86: read_address(kAddress64 + header - 0x85); break;
      default: return Kind::kBad;
    }
    const uint8_t info = *at_++;
    compression_.is_64_bit = (info & k64Bit) != 0;
    const int32_t vmid = read_id((info & 0x40) != 0 ? unit_.vmid_size() : 0);
    const int32_t context_id = read_id((info & 0x80) != 0 ? unit_.context_id_size() : 0);
    const int32_t tid = unit_.thread_is_vmid() ? vmid : context_id;
    packet_.context = {unit_.names_threads ? tid : -1, static_cast<uint8_t>(info & 3),
                       compression_.is_64_bit};
    return Kind::kPlace;
  }

  bool read_address(uint8_t header) {
    if (!etm::read_address(header, at_, compression_)) return false;
    packet_.address = compression_.addresses[0];
    return true;
  }

  Kind read_skip(uint8_t header) {
    constexpr uint8_t kCountOnly = 0xac;
    constexpr uint8_t kNoCount = 0xaf;
    if (header == kNoCount) return Kind::kSkip;
    if (header > kCountOnly || (header < kCountOnly && !read_address(header - 0x10)))
      return Kind::kBad;
    packet_.value = read_number(5);
    return Kind::kSkip;
  }

  Kind read_source_address(uint8_t header) {
    constexpr std::array<uint8_t, 16> kAsTarget = {
        kAddressMatch,     kAddressMatch + 1, kAddressMatch + 2, 0,          kShortAddress,
        kShortAddress + 1, kAddress32,        kAddress32 + 1,    kAddress64, kAddress64 + 1};
    return is_ete() && read_address(kAsTarget[header & 0xf]) ? Kind::kSourceAddress : Kind::kBad;
  }

  uint32_t read_number(unsigned most_bytes) { return etm::read_number(at_, most_bytes); }

  int32_t read_id(unsigned size) {
    if (size == 0) return -1;
    const uint32_t id = load<uint32_t>(at_) & UINT32_MAX >> (32 - 8 * size);
    at_ += size;
    return static_cast<int32_t>(id);
  }

  bool is_ete() const { return unit_.kind == Unit::Kind::kEte; }
  Kind if_ete(Kind kind) const { return is_ete() ? kind : Kind::kBad; }

  const uint8_t* at_;
  const Unit& unit_;
  Compression& compression_;
  Packet& packet_;
};

}  // namespace

Packet read_packet(Bytes trace, size_t& offset, const Unit& unit, Compression& compression) {
  const Bytes rest = trace.subspan(offset);
  const uint8_t* start = rest.data();
  std::array<uint8_t, kMostBytesRead> padded;
  bool is_padding = false;
  if (rest.size() < padded.size()) [[unlikely]] {
    padded = {};
    std::copy(rest.begin(), rest.end(), padded.begin());
    start = padded.data();
    is_padding = padded == decltype(padded){};
  }
  Packet packet;
  const size_t size = Parser(start, unit, compression, packet).parse() - start;
  if (size > rest.size() || is_padding) {
    packet = {};
    offset = trace.size();
  } else {
    offset += size;
  }
  return packet;
}

size_t find_sync(Bytes trace, size_t from, size_t end) {
  const size_t limit = std::min(end + kSyncSize - 1, trace.size());
  const void* found = memmem(trace.data() + from, limit - from, kSync.data(), kSyncSize);
  return found != nullptr ? static_cast<const uint8_t*>(found) - trace.data() : end;
}

std::optional<uint64_t> read_to_timestamp(Bytes trace, size_t& offset, size_t end, const Unit& unit,
                                          Compression& compression) {
  while (offset < end) {
    if (trace[offset] >= kFirstAtomHeader) {
      ++offset;
      continue;
    }
    const Packet packet = read_packet(trace, offset, unit, compression);
    if (packet.kind == Kind::kTimestamp && packet.value != 0) return packet.value;
    if (packet.kind == Kind::kSync || packet.kind == Kind::kBad) return 0;
  }
  return std::nullopt;
}

}  // namespace branchline::formats::coresight::etm
