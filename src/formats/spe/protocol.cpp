#include "formats/spe/protocol.h"

#include <algorithm>
#include <utility>

#include "formats/spe/packet.h"
#include "formats/value_decoder.h"
#include "trace/step_writer.h"

namespace branchline::formats::spe {
namespace {

using trace::Operation;
using trace::Position;
using trace::Step;

constexpr uint64_t kKernelByte = ~kAddressBits;

struct Record {
  enum class Ending : uint8_t { kWhole, kBadPacket, kEndOfTrace };
  enum class Access : uint8_t { kNone, kLoad, kStore };

  Ending ending = Ending::kEndOfTrace;
  Access access = Access::kNone;
  uint16_t source = 0;
  int32_t tid = -1;
  uint64_t address = 0;
  uint64_t timestamp = 0;
  uint64_t events = 0;
  bool is_branch = false;
  bool is_conditional = false;
  Operation operation;
};

// The top byte holds the security state and the exception level. Non-secure 1 and 2 are the kernel.
uint64_t code_address(uint64_t payload) {
  const uint64_t state = payload >> 61;
  return (payload & kAddressBits) | (state == 0b101 || state == 0b110 ? kKernelByte : 0);
}

// The top byte holds a tag, so the bits below it must tell which half the address is in.
uint64_t data_address(uint64_t payload) {
  return (payload & kAddressBits) | ((payload >> 52 & 0xf) == 0xf ? kKernelByte : 0);
}

uint16_t traits_of(uint64_t events) {
  const auto trait = [&](EventBit bit, Operation::Trait place) {
    return (events >> bit & 1) << place;
  };
  return trait(kL1Refill, Operation::kFirstLevelMiss) |
         trait(kL1Access, Operation::kFirstLevelAccess) |
         trait(kLastLevelMiss, Operation::kLastLevelMiss) |
         trait(kLastLevelAccess, Operation::kLastLevelAccess) |
         trait(kTlbWalk, Operation::kTlbMiss) | trait(kTlbAccess, Operation::kTlbAccess) |
         trait(kMispredicted, Operation::kMispredicted) |
         trait(kRemoteAccess, Operation::kRemoteAccess);
}

void take_address(Record& record, const Packet& packet) {
  Operation& operation = record.operation;
  switch (packet.index) {
    case kInstruction: record.address = code_address(packet.payload); break;
    case kTarget: operation.target = code_address(packet.payload); break;
    case kVirtualData: operation.data_address = data_address(packet.payload); break;
    case kPhysicalData: operation.physical_address = packet.payload & kAddressBits; break;
    case kPreviousTarget: operation.previous_target = code_address(packet.payload); break;
    default: break;
  }
}

// Returns whether the record goes on.
bool take_packet(Record& record, const Packet& packet) {
  switch (packet.type) {
    case PacketType::kBad: record.ending = Record::Ending::kBadPacket; return false;
    case PacketType::kTimestamp: record.timestamp = packet.payload; [[fallthrough]];
    case PacketType::kEnd: record.ending = Record::Ending::kWhole; return false;
    case PacketType::kPad: break;
    case PacketType::kAddress: take_address(record, packet); break;
    case PacketType::kContext: record.tid = static_cast<int32_t>(packet.payload); break;
    case PacketType::kEvents: record.events |= packet.payload; break;
    case PacketType::kDataSource: record.source = packet.payload; break;
    case PacketType::kCounter:
      if (packet.index == kTotalLatency) record.operation.latency = packet.payload;
      break;
    case PacketType::kOperation:
      record.is_branch = packet.index == kBranch;
      record.is_conditional = record.is_branch && (packet.payload & 1) != 0;
      if (packet.index != kLoadOrStore) break;
      record.access = (packet.payload & 1) != 0 ? Record::Access::kStore : Record::Access::kLoad;
      break;
  }
  return true;
}

// A record may go on in the next buffer, though a packet may not.
Record read_record(const trace::Stream& stream, Position& position) {
  Record record;
  for (bool more = true; more && position != stream.end();) {
    const Bytes buffer = stream.spans[position.span].bytes;
    size_t offset = position.offset;
    while (more && offset < buffer.size()) {
      if (buffer[offset] == 0) {  // much of a record is padding
        ++offset;
        continue;
      }
      const Packet packet = parse_packet(buffer, offset);
      offset += packet.size;
      more = take_packet(record, packet);
    }
    position =
        offset < buffer.size() ? Position{position.span, offset} : Position{position.span + 1, 0};
  }
  return record;
}

// A branch that did not retire ran only in speculation.
isa::BranchFlags flags_of(const Record& record) {
  const auto has = [&](EventBit bit) { return (record.events >> bit & 1) != 0; };
  if (!record.is_branch || !has(kRetired)) return 0;
  return (has(kNotTaken) ? 0 : isa::branch::kBranch) |
         (record.is_conditional ? isa::branch::kConditional : 0);
}

uint64_t widen(uint64_t timestamp, const Config& config) {
  return config.counter_start + ((timestamp - config.counter_start) & config.counter_mask);
}

struct State {
  Position position;
  uint64_t time = 0;     // the latest so far
  int32_t tid = -1;      // from the last context packet
  bool damaged = false;  // the start of the next record is missing

  bool operator==(const State&) const = default;
};

class Decoder final : public ValueDecoder<State> {
 public:
  Decoder(const Config& config, const trace::Timeline& timeline, bool tells_branches)
      : config_(config), timeline_(timeline), tells_branches_(tells_branches) {}

 private:
  State run(const trace::Stream& stream, State state, Position end, trace::Batch& batch) override {
    const auto own = config_.codings.find(stream.cpu);
    const SourceCoding coding = own != config_.codings.end() ? own->second : config_.usual_coding;
    trace::StepWriter writer(timeline_, stream, batch);
    while (state.position < end) {
      const trace::Span& span = stream.spans[state.position.span];
      const Position start = state.position;
      const auto pass_over = [&] {
        writer.add_skip(stream.offset_of(state.position) - stream.offset_of(start));
      };
      Record record = read_record(stream, state.position);
      if (record.ending == Record::Ending::kEndOfTrace) break;
      const bool whole = record.ending == Record::Ending::kWhole;
      if (std::exchange(state.damaged, !whole)) {
        pass_over();
        continue;
      }

      const uint64_t time = whole ? widen(record.timestamp, config_) : state.time;
      state.time = std::max(state.time, time);
      // As in perf, trace without times is all its buffer's thread's.
      const bool switched = record.tid != -1 && record.tid != state.tid && !timeline_.timeless();
      if (switched) state.tid = record.tid;
      if (switched || state.time >= writer.valid_until())
        writer.attribute(span, state.time, state.tid);
      if (whole) {
        add_operation(record, time, coding, batch);
      } else {
        writer.add_event({.from = record.address, .time = time},
                         {.kind = trace::Event::Kind::kError,
                          .error = trace::ErrorCode::kBadPacket,
                          .payload = time});
        pass_over();
      }
    }
    writer.finish(state.time);
    return state;
  }

  void add_operation(Record& record, uint64_t time, SourceCoding coding,
                     trace::Batch& batch) const {
    Operation& operation = record.operation;
    operation.traits = traits_of(record.events);
    if (record.access != Record::Access::kNone) {
      operation.traits |= 1 << Operation::kMemoryAccess;
      operation.data_source = describe_access(operation, record.access == Record::Access::kStore,
                                              record.source, coding);
    }
    batch.add({.from = record.address,
               .to = batch.operations.size(),
               .time = time,
               .flags = tells_branches_ ? flags_of(record) : isa::BranchFlags{0},
               .kind = Step::Kind::kOperation});
    batch.operations.push_back(operation);
  }

  const Config& config_;
  const trace::Timeline& timeline_;
  bool tells_branches_;  // perf's samples have no flags
};

class Protocol final : public trace::Protocol {
 public:
  explicit Protocol(Config config) : config_(std::move(config)) {}

  // Nothing marks the start of a record, but cores put the instruction's address first. If a
  // payload passes for that packet, the warm-up still ends between two true records.
  std::optional<trace::SyncPoint> find_sync(const trace::Stream& stream, Position from,
                                            Position end) const override {
    constexpr uint8_t kInstructionAddress = 0xb0;
    constexpr uint8_t kTimestamp = 0x71;
    constexpr size_t kTimestampSize = 9;
    for (; from < end; from = {from.span + 1, 0}) {
      const Bytes bytes = stream.spans[from.span].bytes;
      const size_t limit = from.span == end.span ? end.offset : bytes.size();
      for (size_t at = from.offset; at < limit; ++at) {
        if (bytes[at] != kInstructionAddress) continue;
        const bool follows_record =
            at < kTimestampSize || bytes[at - 1] <= 1 || bytes[at - kTimestampSize] == kTimestamp;
        if (!follows_record) continue;
        Position after{from.span, at};
        const Record record = read_record(stream, after);
        if (record.ending != Record::Ending::kWhole) continue;
        return trace::SyncPoint{{from.span, at}, widen(record.timestamp, config_)};
      }
    }
    return std::nullopt;
  }

  std::optional<size_t> warm_up(const trace::Request& /*request*/) const override { return 256; }

  std::unique_ptr<trace::Decoder> make_decoder(const trace::Request& request,
                                               const trace::Timeline& timeline,
                                               trace::BlockCache& /*blocks*/) const override {
    return std::make_unique<Decoder>(config_, timeline, request.adds_up_branches);
  }

 private:
  Config config_;
};

}  // namespace

std::unique_ptr<trace::Protocol> make_protocol(Config config) {
  return std::make_unique<Protocol>(std::move(config));
}

}  // namespace branchline::formats::spe
