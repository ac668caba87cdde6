#include "emulate/etm_encoder.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "emulate/return_stack.h"

namespace branchline::emulate {
namespace {

// Packet headers. See the ETMv4 Architecture Specification, "Descriptions of Trace Protocols".
constexpr uint8_t kTraceInfo = 0x01;
constexpr uint8_t kTimestampHeader = 0x02;
constexpr uint8_t kTraceOn = 0x04;
constexpr uint8_t kException = 0x06;
constexpr uint8_t kCycleCount2 = 0x0c;
constexpr uint8_t kCycleCount1 = 0x0e;
constexpr uint8_t kCycleCount3 = 0x10;
constexpr uint8_t kAddressWithContext = 0x85;
constexpr uint8_t kExactMatch = 0x90;
constexpr uint8_t kShortAddress = 0x95;
constexpr uint8_t kAddress32 = 0x9a;
constexpr uint8_t kAddress64 = 0x9d;
constexpr uint8_t kAtoms6 = 0xc0;
constexpr std::array<uint8_t, 3> kAtoms1To3 = {0xf6, 0xd8, 0xf8};
constexpr uint8_t kMore = 0x80;

// Formats 4 and 5. The oldest atom is the lowest bit, and 1 is E.
struct AtomPattern {
  uint8_t count;
  uint8_t atoms;
  uint8_t header;
};
constexpr std::array<AtomPattern, 8> kAtomPatterns = {{{5, 0b11110, 0xf5},
                                                       {5, 0b00000, 0xd5},
                                                       {5, 0b01010, 0xd6},
                                                       {5, 0b10101, 0xd7},
                                                       {4, 0b1110, 0xdc},
                                                       {4, 0b0000, 0xdd},
                                                       {4, 0b1010, 0xde},
                                                       {4, 0b0101, 0xdf}}};
constexpr unsigned kMostAtomsInPacket = 24;

constexpr uint64_t kCycleThreshold = 256;  // as Linux sets it
constexpr uint64_t kTimestampPeriod = kCyclesPerSecond / 1'000'000;
constexpr size_t kBytesPerBurst = 24;  // how finely the sources of one sink interleave

constexpr uint8_t kCallException = 2;

uint8_t exception_type(Cause cause) {
  switch (cause) {
    case Cause::kUndefinedInstruction: return 3;
    case Cause::kBreakpoint: return 6;
    case Cause::kDataFault: return 12;
    case Cause::kInterrupt: break;
  }
  return 14;
}

class EtmEncoder final : public Encoder {
 public:
  EtmEncoder(const EtmSettings& settings, std::shared_ptr<Sink> sink)
      : settings_(settings), sink_(std::move(sink)) {}

  // Linux enables the trace unit anew for each time slice.
  void start(uint64_t /*time*/, size_t cpu, int32_t tid) override {
    trace_id_ = settings_.trace_ids[cpu % settings_.trace_ids.size()];
    tid_ = tid;
    bytes_since_sync_ = kEtmSyncPeriod;
  }

  void stop(uint64_t /*time*/) override { sink_->absorb(slice_); }

  void restate_time(uint64_t time) override {
    if (in_user_) put_timestamp(time);  // each entry to user space does
  }

  void enter_user(uint64_t time, uint64_t address) override {
    if (bytes_since_sync_ >= kEtmSyncPeriod) put_sync();
    put(kTraceOn);
    in_user_ = true;
    returns_.clear();
    last_cycle_count_ = time;
    put_place(time, address);
  }

  void run(std::span<const Branch> branches) override {
    for (const Branch& branch : branches) {
      encode(branch);
      if (settings_.cycle_counts) put_cycle_count(branch.time);
      if (branch.time >= next_timestamp_) put_timestamp(branch.time);
      if (bytes_.size() < kBytesPerBurst) continue;
      send(branch.time);
      if (bytes_since_sync_ < kEtmSyncPeriod) continue;
      put_sync();
      put_place(branch.time, branch.to);
    }
  }

  void system_call(uint64_t time, uint64_t next) override {
    put_exception(time, kCallException, next);
  }

  void interrupt(uint64_t time, uint64_t address, Cause cause) override {
    put_exception(time, exception_type(cause), address);
  }

  std::vector<uint8_t> take() override { return sink_->take(); }
  size_t piece_size() const override { return slice_.size(); }

 private:
  static constexpr uint64_t kUnknown = UINT64_MAX;

  void encode(const Branch& branch) {
    add_atom(branch.kind != BranchKind::kConditional || branch.to != branch.next());
    switch (branch.kind) {
      case BranchKind::kIndirectCall: put_address(branch.to); [[fallthrough]];
      case BranchKind::kCall: return returns_.push(branch.next());
      case BranchKind::kIndirectJump:
      case BranchKind::kReturn:
        if (!settings_.return_stack || !returns_.pop_if_top_is(branch.to)) put_address(branch.to);
        return;
      default: return;
    }
  }

  void put(uint64_t value, unsigned size = 1) {
    for (unsigned i = 0; i < size; ++i) bytes_.push_back(value >> (8 * i));
  }

  void put_continued(uint64_t value) {
    for (; value >= kMore; value >>= 7) put(value | kMore);
    put(value);
  }

  void send(uint64_t time) {
    slice_.add(trace_id_, time, bytes_);
    bytes_since_sync_ += bytes_.size();
    bytes_.clear();
  }

  void add_atom(bool executed) {
    atoms_ |= (executed ? 1U : 0U) << atom_count_;
    if (++atom_count_ == kMostAtomsInPacket) put_atom_packet();
  }

  // The header that takes the most of the waiting atoms, and their number.
  std::pair<uint8_t, unsigned> best_atom_packet() const {
    const unsigned run = std::min<unsigned>(std::countr_one(atoms_), atom_count_ - 1);
    if (run >= 3) return {kAtoms6 | (~atoms_ >> run & 1) << 5 | (run - 3), run + 1};
    const auto oldest = [&](unsigned count) { return atoms_ & ((1U << count) - 1); };
    for (const auto [count, atoms, header] : kAtomPatterns) {
      if (count <= atom_count_ && oldest(count) == atoms) return {header, count};
    }
    const unsigned count = std::min(atom_count_, 3U);
    return {kAtoms1To3[count - 1] | oldest(count), count};
  }

  void put_atom_packet() {
    const auto [header, count] = best_atom_packet();
    put(header);
    atoms_ >>= count;
    atom_count_ -= count;
  }

  void flush_atoms() {
    while (atom_count_ != 0) put_atom_packet();
  }

  void put_long_address(uint8_t header, uint64_t address, unsigned size) {
    put(header);
    put(address >> 2 & 0x7f);
    put(address >> 9 & 0x7f);
    put(address >> 16, size - 2);
  }

  void remember(uint64_t address) { addresses_ = {address, addresses_[0], addresses_[1]}; }

  void put_address(uint64_t address) {
    flush_atoms();
    const size_t match =
        std::find(addresses_.begin(), addresses_.end(), address) - addresses_.begin();
    const uint64_t change = address ^ addresses_[0];
    remember(address);
    if (match < addresses_.size()) return put(kExactMatch | match);
    if (change >> 32 != 0) return put_long_address(kAddress64, address, 8);
    if (change >> 17 != 0) return put_long_address(kAddress32, address, 4);
    put(kShortAddress);
    if (change >> 9 == 0) return put(address >> 2 & 0x7f);
    put(address >> 2 | kMore);
    put(address >> 9);
  }

  // All that a decoder needs in order to start.
  void put_place(uint64_t time, uint64_t address) {
    constexpr uint8_t kNonSecure64BitEl0 = 0x30;
    constexpr uint8_t kHasContextId = 0x80;
    put_long_address(kAddressWithContext, address, 8);
    remember(address);
    put(kNonSecure64BitEl0 | (settings_.context_ids ? kHasContextId : 0));
    if (settings_.context_ids) put(tid_, 4);
    put_timestamp(time);
    send(time);
  }

  // `address` is where the exception would return to.
  void put_exception(uint64_t time, uint8_t type, uint64_t address) {
    constexpr uint8_t kAddressFollows = 1;
    flush_atoms();
    put(kException);
    in_user_ = false;
    put(type << 1 | kAddressFollows);
    put_address(address);
    put_timestamp(time);
    send(time);
  }

  // Gives the low bits that have changed, seven to a byte. A ninth byte holds eight.
  void put_timestamp(uint64_t time) {
    if (!settings_.timestamps) return;
    flush_atoms();
    put(kTimestampHeader);
    uint64_t change = time ^ std::exchange(last_timestamp_, time);
    next_timestamp_ = time + kTimestampPeriod;
    unsigned groups = 0;
    for (; change >= kMore && groups < 8; change >>= 7, time >>= 7, ++groups) put(time | kMore);
    put(groups < 8 ? time & 0x7f : time);
  }

  void put_cycle_count(uint64_t time) {
    if (time - last_cycle_count_ < kCycleThreshold) return;
    flush_atoms();
    const uint64_t excess = time - std::exchange(last_cycle_count_, time) - kCycleThreshold;
    if (excess < 4) return put(kCycleCount3 | excess);
    if (excess < 16) return put(kCycleCount2 | excess << 8, 2);
    put(kCycleCount1);
    put_continued(excess);
  }

  void put_sync() {
    constexpr uint8_t kHasInfo = 1;
    constexpr uint8_t kHasThreshold = 8;
    flush_atoms();
    bytes_.insert(bytes_.end(), 11, 0);
    put(0x80);
    put(kTraceInfo);
    put(kHasInfo | (settings_.cycle_counts ? kHasThreshold : 0));
    put(settings_.cycle_counts ? 1 : 0);
    if (settings_.cycle_counts) put_continued(kCycleThreshold);
    bytes_since_sync_ = 0;
    addresses_.fill(kUnknown);
    last_timestamp_ = kUnknown;
    returns_.clear();
  }

  const EtmSettings& settings_;
  const std::shared_ptr<Sink> sink_;
  uint8_t trace_id_ = 0;
  int32_t tid_ = 0;
  bool in_user_ = false;
  Sink slice_;  // since start(). The sink gets it whole, so it can be emptied at any time

  std::vector<uint8_t> bytes_;  // not yet in the slice
  uint64_t bytes_since_sync_ = 0;
  uint32_t atoms_ = 0;
  unsigned atom_count_ = 0;
  std::array<uint64_t, 3> addresses_{};  // the newest first
  ReturnStack<8> returns_;
  uint64_t last_timestamp_ = kUnknown;
  uint64_t next_timestamp_ = kUnknown;
  uint64_t last_cycle_count_ = 0;
};

}  // namespace

std::unique_ptr<Encoder> make_etm_encoder(const EtmSettings& settings, std::shared_ptr<Sink> sink) {
  return std::make_unique<EtmEncoder>(settings, std::move(sink));
}

}  // namespace branchline::emulate
