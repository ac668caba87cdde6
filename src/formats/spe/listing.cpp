#include "formats/spe/listing.h"

#include <array>

#include "base/text.h"
#include "formats/packet_bytes.h"
#include "formats/spe/packet.h"

namespace branchline::formats::spe {
namespace {

constexpr size_t kByteColumns = 16;

// Each name stands for the bit at its place, counted from `first`.
void append_names(std::string& out, uint64_t bits, unsigned first,
                  std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if ((bits >> first++ & 1) != 0) append(out, " {}", name);
  }
}

void append_unknown(std::string& out, std::string_view name, const Packet& packet) {
  append(out, "{} {:#x} ({})", name, packet.payload, packet.index);
}

void append_address(std::string& out, const Packet& packet) {
  const uint64_t address = packet.payload & kAddressBits;
  const uint64_t tags = packet.payload >> 56;
  switch (packet.index) {
    case kInstruction:
    case kTarget:
      return append(out, "{} {:#x} el{} ns={}", packet.index == kTarget ? "TGT" : "PC", address,
                    tags >> 5 & 3, tags >> 7);
    case kVirtualData: return append(out, "VA {:#x}", packet.payload);
    case kPhysicalData:
      return append(out, "PA {:#x} ns={} ch={} pat={:x}", address, tags >> 7, tags >> 6 & 1,
                    tags & 0xf);
    default: return append_unknown(out, "ADDR", packet);
  }
}

void append_vector_length(std::string& out, uint64_t subclass) {
  append(out, " EVLEN {}", 32 << (subclass >> 4 & 7));
}

void append_load_or_store(std::string& out, uint64_t subclass) {
  out += (subclass & 1) != 0 ? "ST" : "LD";
  if ((subclass & 0xe2) == 0x02) return append_names(out, subclass, 2, {"AT", "EXCL", "AR"});
  if ((subclass & 0x0a) == 0x08) {
    append_vector_length(out, subclass);
    append_names(out, subclass, 2, {"PRED"});
    return append_names(out, subclass, 7, {"SG"});
  }
  switch (subclass & 0xfe) {
    case 0x00: out += " GP-REG"; break;
    case 0x04: out += " SIMD-FP"; break;
    case 0x10: out += " UNSPEC-REG"; break;
    case 0x30: out += " NV-SYSREG"; break;
    default: break;
  }
}

void append_operation(std::string& out, const Packet& packet) {
  const uint64_t subclass = packet.payload;
  const bool conditional = (subclass & 1) != 0;
  switch (packet.index) {
    case kOther:
      if ((subclass & 0x89) != 0x08) {
        return append(out, "OTHER {}", conditional ? "COND-SELECT" : "INSN-OTHER");
      }
      out += "SVE-OTHER";
      append_vector_length(out, subclass);
      return append_names(out, subclass, 1, {"FP", "PRED"});
    case kLoadOrStore: return append_load_or_store(out, subclass);
    case kBranch:
      return append(out, "B{}{}", conditional ? " COND" : "", subclass >> 1 == 1 ? " IND" : "");
    default: return append_unknown(out, "OP-TYPE", packet);
  }
}

void append_description(std::string& out, const Packet& packet) {
  static constexpr std::array kLatencies = {"TOT", "ISSUE", "XLAT"};
  const uint64_t value = packet.payload;
  switch (packet.type) {
    case PacketType::kBad: return append(out, "Bad packet!");
    case PacketType::kPad: return append(out, "PAD");
    case PacketType::kEnd: return append(out, "END");
    case PacketType::kTimestamp: return append(out, "TS {}", static_cast<int64_t>(value));
    case PacketType::kDataSource: return append(out, "DATA-SOURCE {}", static_cast<int64_t>(value));
    case PacketType::kContext: return append(out, "CONTEXT {:#x} el{}", value, packet.index + 1);
    case PacketType::kAddress: return append_address(out, packet);
    case PacketType::kOperation: return append_operation(out, packet);
    case PacketType::kCounter:
      return append(out, "LAT {} {}", value,
                    packet.index < kLatencies.size() ? kLatencies[packet.index] : "");
    case PacketType::kEvents:
      out += "EV";
      append_names(
          out, value, 0,
          {"EXCEPTION-GEN", "RETIRED", "L1D-ACCESS", "L1D-REFILL", "TLB-ACCESS", "TLB-REFILL",
           "NOT-TAKEN", "MISPRED", "LLC-ACCESS", "LLC-REFILL", "REMOTE-ACCESS", "ALIGNMENT"});
      return append_names(out, value, 17, {"SVE-PARTIAL-PRED", "SVE-EMPTY-PRED"});
  }
}

}  // namespace

void list_packets(Bytes trace, std::string& out, const std::function<void()>& line_done) {
  append(out, ". ... ARM SPE data: size {:#x} bytes\n", trace.size());
  for (size_t offset = 0; offset < trace.size();) {
    const Packet packet = parse_packet(trace, offset);
    const Bytes rest = trace.subspan(offset);
    size_t size = packet.size;
    if (packet.type == PacketType::kPad) {
      while (size < std::min(kByteColumns, rest.size()) && rest[size] == 0) ++size;
    }
    append_packet_bytes(out, offset, rest.first(size), kByteColumns);
    append_description(out, packet);
    out += '\n';
    line_done();
    offset += size;
  }
}

}  // namespace branchline::formats::spe
