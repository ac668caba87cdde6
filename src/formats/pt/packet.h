#pragma once

// Intel PT packets, as in the Intel SDM, volume 3, "Trace Packets and Data Types".

#include <bit>
#include <cstdint>

#include "base/bytes.h"

namespace branchline::formats::pt {

enum class PacketType : uint8_t {
  kBad,  // one byte that starts no packet, or a packet that is cut short
  kPad,
  kTnt,
  kTip,
  kTipEnable,
  kTipDisable,
  kFup,
  kPip,
  kModeExec,
  kModeTsx,
  kTraceStop,
  kCbr,
  kTsc,
  kMtc,
  kTma,
  kCyc,
  kVmcs,
  kOverflow,
  kPsb,
  kPsbEnd,
  kMaintenance,
  kPtwrite,
  kExecStop,
  kMwait,
  kPowerEntry,
  kPowerExit,
  kBlockBegin,
  kBlockItem,
  kBlockEnd,
  kControlFlowEvent,
  kEventData,
  kTrigger,
};

struct Packet {
  PacketType type = PacketType::kBad;
  uint8_t size = 1;
  bool binds_fup = false;  // the next FUP gives its address
  // For an address, how it is compressed; for TMA, the fast counter; otherwise a type or an index.
  uint16_t detail = 0;
  uint64_t payload = 0;

  bool has_address() const { return detail != 0; }
};

constexpr size_t kPsbSize = 16;
constexpr size_t kLongestPacket = 16;
constexpr uint8_t kExtendedHeader = 0x02;
constexpr uint8_t kOverflowOpcode = 0xf3;
constexpr uint8_t kLongTntOpcode = 0xa3;
constexpr uint8_t kPipOpcode = 0x43;
constexpr uint8_t kMtcHeader = 0x59;
constexpr uint8_t kTipOpcode = 0x0d;
constexpr uint8_t kTipEnableOpcode = 0x11;
constexpr uint8_t kTipDisableOpcode = 0x01;
constexpr uint8_t kOpcodeMask = 0x1f;

constexpr bool is_short_tnt(unsigned header) {
  return (header & 1) == 0 && header > kExtendedHeader;
}

constexpr bool is_one_byte_cyc(unsigned header) { return (header & 7) == 3; }

// The bytes of address that each kind of compression carries; -1 if it is reserved.
constexpr int16_t kAddressBytes[8] = {0, 2, 4, 6, 6, -1, 8, -1};
constexpr unsigned kSignExtended = 3;
constexpr unsigned kWholeAddress = 6;

// `payload` may have stray bits above the bytes that the packet carries.
inline uint64_t expand_address(unsigned compression, uint64_t payload, uint64_t last) {
  static constexpr uint64_t kCarried[8] = {0, 0xffff,       0xffffffff, 0, 0xffffffffffff,
                                           0, ~uint64_t{0}, 0};
  const uint64_t extended = static_cast<int64_t>(payload << 16) >> 16;
  const uint64_t merged = (last & ~kCarried[compression]) | (payload & kCarried[compression]);
  return compression == kSignExtended ? extended : merged;
}

// Branch outcomes not yet used, oldest first. A 1 follows the last, so one register holds it all.
class BranchBits {
 public:
  BranchBits() = default;
  // As in a TNT packet: `marked` has a 1 above the oldest outcome, or is 0.
  constexpr explicit BranchBits(uint64_t marked)
      : bits_(marked == 0 ? kEmpty : (marked << 1 | 1) << std::countl_zero(marked)) {}

  constexpr bool empty() const { return bits_ == kEmpty; }
  constexpr int size() const { return 63 - std::countr_zero(bits_); }
  constexpr bool front() const { return (bits_ >> 63) != 0; }
  constexpr void pop() { bits_ <<= 1; }

 private:
  static constexpr uint64_t kEmpty = uint64_t{1} << 63;

  uint64_t bits_ = kEmpty;
};

// The packet that `bytes`, which are not empty, start with. `item_size` is the size of a PEBS
// block's items while one is open, and 0 otherwise; it is kept up to date.
Packet parse_packet(Bytes bytes, uint8_t& item_size);

}  // namespace branchline::formats::pt
