#include "formats/pt/listing.h"

#include "base/text.h"
#include "formats/packet_bytes.h"
#include "formats/pt/packet.h"

namespace branchline::formats::pt {
namespace {

// perf shows padding on the line of the packet before it, up to this many bytes in all.
constexpr size_t kPaddedLine = 8;
constexpr size_t kByteColumns = 16;

void append_address(std::string& out, std::string_view name, const Packet& packet) {
  if (packet.has_address()) {
    append(out, "{} {:#x}", name, packet.payload);
  } else {
    append(out, "{} no ip", name);
  }
}

void append_branch_bits(std::string& out, const Packet& packet) {
  out += "TNT ";
  const BranchBits all(packet.payload);
  for (BranchBits bits = all; !bits.empty(); bits.pop()) out += bits.front() ? 'T' : 'N';
  append(out, " ({})", all.size());
}

void append_description(std::string& out, const Packet& packet) {
  using enum PacketType;
  const uint64_t value = packet.payload;
  const unsigned detail = packet.detail;
  const int ip = packet.binds_fup ? 1 : 0;
  const auto field = [value](int shift, uint64_t mask) { return value >> shift & mask; };
  constexpr int kModeBits[] = {16, 64, 32, 0};
  switch (packet.type) {
    case kBad: return append(out, "Bad packet!");
    case kPad: return append(out, "PAD");
    case kPsb: return append(out, "PSB");
    case kPsbEnd: return append(out, "PSBEND");
    case kOverflow: return append(out, "OVF");
    case kTraceStop: return append(out, "TraceSTOP");
    case kTnt: return append_branch_bits(out, packet);
    case kTip: return append_address(out, "TIP", packet);
    case kTipEnable: return append_address(out, "TIP.PGE", packet);
    case kTipDisable: return append_address(out, "TIP.PGD", packet);
    case kFup: return append_address(out, "FUP", packet);
    case kCbr: return append(out, "CBR {:#x}", value);
    case kTsc: return append(out, "TSC {:#x}", value);
    case kMtc: return append(out, "MTC {:#x}", value);
    case kCyc: return append(out, "CYC {:#x}", value);
    case kVmcs: return append(out, "VMCS {:#x}", value);
    case kMaintenance: return append(out, "MNT {:#x}", value);
    case kTma: return append(out, "TMA CTC {:#x} FC {:#x}", value, detail);
    case kPip: return append(out, "PIP {:#x} (NR={})", value >> 1, field(0, 1));
    case kModeExec: return append(out, "MODE.Exec IF:{} {}", field(2, 1), kModeBits[field(0, 3)]);
    case kModeTsx: return append(out, "MODE.TSX TXAbort:{} InTX:{}", field(1, 1), field(0, 1));
    case kPtwrite: return append(out, "PTWRITE {:#x} IP:{}", value, ip);
    case kExecStop: return append(out, "EXSTOP IP:{}", ip);
    case kBlockEnd: return append(out, "BEP IP:{}", ip);
    case kBlockItem: return append(out, "BIP ID {:#04x} Value {:#x}", detail, value);
    case kEventData: return append(out, "EVD Type {:#04x} Payload {:#x}", detail, value);
    case kTrigger: return append(out, "TRIG {:#x} IP:{}", field(8, 0xff), ip);
    case kBlockBegin:
      return append(out, "BBP SZ {}-byte Type {:#x}", (detail & 0x80) != 0 ? 4 : 8, detail & 0x1f);
    case kControlFlowEvent:
      return append(out, "CFE IP:{} Type {:#04x} Vector {:#x}", ip, detail, value);
    case kMwait:
      return append(out, "MWAIT {:#x} Hints {:#x} Extensions {:#x}", value, field(0, 0xff),
                    field(32, 3));
    case kPowerEntry:
      return append(out, "PWRE {:#x} HW:{} CState:{} Sub-CState:{}", value, field(7, 1),
                    field(12, 0xf), field(8, 0xf));
    case kPowerExit:
      return append(out, "PWRX {:#x} Last CState:{} Deepest CState:{} Wake Reason {:#x}", value,
                    field(4, 0xf), field(0, 0xf), field(8, 0xf));
  }
}

}  // namespace

void list_packets(Bytes trace, std::string& out, const std::function<void()>& line_done) {
  append(out, ". ... Intel Processor Trace data: size {} bytes\n", trace.size());
  uint8_t item_size = 0;
  for (size_t offset = 0; offset < trace.size(); line_done()) {
    const Bytes rest = trace.subspan(offset);
    const Packet packet = parse_packet(rest, item_size);
    size_t size = packet.size;
    if (packet.type != PacketType::kBad) {
      while (size < kPaddedLine && size < rest.size() && rest[size] == 0) ++size;
    }
    append_packet_bytes(out, offset, rest.first(size), kByteColumns);
    append_description(out, packet);
    out += '\n';
    offset += size;
  }
}

}  // namespace branchline::formats::pt
