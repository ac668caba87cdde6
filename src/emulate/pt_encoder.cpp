#include "emulate/pt_encoder.h"

#include <algorithm>
#include <utility>

#include "emulate/return_stack.h"

namespace branchline::emulate {
namespace {

// Packet headers, first byte lowest. See the Intel SDM, volume 3, "Intel Processor Trace".
constexpr uint8_t kPad = 0x00;
constexpr uint8_t kTipPgd = 0x01;
constexpr uint8_t kTip = 0x0d;
constexpr uint8_t kTipPge = 0x11;
constexpr uint8_t kTscHeader = 0x19;
constexpr uint8_t kFup = 0x1d;
constexpr uint8_t kMtcHeader = 0x59;
constexpr uint16_t kCbr = 0x0302;
constexpr uint16_t kTma = 0x7302;
constexpr uint16_t kLongTntHeader = 0xa302;
constexpr uint16_t kPsbEnd = 0x2302;
constexpr uint16_t kMode64Bit = 0x0199;
constexpr uint16_t kModeNoTransaction = 0x2099;
constexpr uint64_t kHalfPsb = 0x8202820282028202;

constexpr uint64_t kNever = UINT64_MAX;

constexpr unsigned kShortTntBits = 6;
constexpr unsigned kLongTntBits = 47;
constexpr size_t kMostDeferredTips = 32;

// Skylake writes words of 8 bytes, and PAD fills what it skips. A short packet never crosses a
// word. A long one starts at a fixed place in one, and nothing else shares the word in which it
// ends.
constexpr unsigned kWord = 8;
constexpr unsigned kPlaceOfMode = 5;  // just before a long address
constexpr unsigned kPlaceOfTime = 6;
constexpr unsigned kPlaceOfLongAddress = 7;

class PtEncoder final : public Encoder {
 public:
  explicit PtEncoder(const PtSettings& settings)
      : settings_(settings),
        mtc_cycles_(kCyclesPerCrystalTick << settings.mtc_period),
        least_cycles_(uint64_t{1} << (std::max(settings.cyc_threshold, 1U) - 1)),
        full_bits_(kNoBits << (settings.long_tnt ? kLongTntBits : kShortTntBits)) {}

  void start(uint64_t time, size_t /*cpu*/, int32_t /*tid*/) override {
    next_mtc_ = settings_.mtc ? (time / mtc_cycles_ + 1) * mtc_cycles_ : kNever;
    last_cyc_ = time;
    returns_.clear();
    mode_is_due_ = true;
    if (psb_is_due()) return put_psb(time, kNoAddress);
    put_time(time);
    put_frequency();
  }

  void stop(uint64_t time) override { advance(time); }

  void restate_time(uint64_t time) override {
    advance(time);
    put_time(time);
  }

  void enter_user(uint64_t time, uint64_t address) override {
    advance(time);
    if (psb_is_due()) put_psb(time, kNoAddress);
    // Decoders estimate the time of this step from the instructions since the last timing packet.
    // Over a long stretch the estimate could pass the thread's next switch record.
    if (!timed_in_kernel_) put_time(time);
    if (std::exchange(mode_is_due_, false)) put_mode();
    put_ip(kTipPge, time, address);
  }

  void run(std::span<const Branch> branches) override {
    for (const Branch& branch : branches) {
      advance(branch.time);
      if (psb_is_due()) put_psb(branch.time, branch.from);
      encode(branch);
    }
  }

  void system_call(uint64_t time, uint64_t /*next*/) override {
    advance(time);
    begin_packet(time);
    leave_user();
  }

  void interrupt(uint64_t time, uint64_t address, Cause /*cause*/) override {
    advance(time);
    put_ip(kFup, time, address);
    leave_user();
  }

  std::vector<uint8_t> take() override {
    flush_bits();
    pad_to(0);
    taken_ += bytes_.size();
    return std::exchange(bytes_, {});
  }

  size_t piece_size() const override { return bytes_.size(); }

 private:
  static constexpr uint64_t kNoAddress = UINT64_MAX;
  static constexpr uint64_t kNoBits = 1;  // a TNT's bits follow a leading 1

  void encode(const Branch& branch) {
    switch (branch.kind) {
      case BranchKind::kConditional: return put_bit(branch.time, branch.to != branch.next());
      case BranchKind::kCall:
        // A call to the next instruction only reads the instruction pointer.
        if (branch.to != branch.next()) returns_.push(branch.next());
        return;
      case BranchKind::kIndirectCall: returns_.push(branch.next()); [[fallthrough]];
      case BranchKind::kIndirectJump: return put_target(branch.time, branch.to);
      case BranchKind::kReturn:
        if (settings_.compress_returns && returns_.pop_if_top_is(branch.to)) {
          return put_bit(branch.time, true);
        }
        // After a return to elsewhere, perf has popped its own stack and libipt has not.
        // Forgetting everything keeps the trace right for both.
        returns_.clear();
        // Never deferred, or a decoder would take the next bit for this return's.
        return put_ip(kTip, branch.time, branch.to);
      default: return;
    }
  }

  void put(uint64_t value, unsigned size) {
    for (unsigned i = 0; i < size; ++i) bytes_.push_back(value >> (8 * i));
  }

  void pad_to(unsigned place) {
    while (bytes_.size() % kWord != place) bytes_.push_back(kPad);
  }

  void put_short(uint64_t packet, unsigned size) {
    if (bytes_.size() % kWord + size > kWord) pad_to(0);
    put(packet, size);
  }

  void put_bit(uint64_t time, bool taken) {
    if (bits_ == kNoBits) put_cycles(time);  // a TNT has the time of its first branch
    bits_ = bits_ << 1 | (taken ? 1 : 0);
    if (bits_ >= full_bits_) flush_bits();
  }

  void flush_bits() {
    if (bits_ == kNoBits) return;
    const uint64_t bits = std::exchange(bits_, kNoBits);
    if (bits >> kShortTntBits <= kNoBits) {
      bytes_.push_back(bits << 1);
    } else {
      put_short(kLongTntHeader | bits << 16, 8);
    }
    for (const uint64_t address : deferred_tips_) put_address(kTip, address);
    deferred_tips_.clear();
  }

  bool cyc_is_due(uint64_t time) const {
    return settings_.cyc && time - last_cyc_ >= least_cycles_;
  }

  void put_cycles(uint64_t time) {
    if (!cyc_is_due(time)) return;
    const uint64_t cycles = time - std::exchange(last_cyc_, time);
    uint64_t rest = cycles >> 5;
    bytes_.push_back(cycles << 3 | (rest != 0 ? 4 : 0) | 3);
    for (; rest != 0; rest >>= 7) bytes_.push_back(rest << 1 | (rest >> 7 != 0 ? 1 : 0));
  }

  void begin_packet(uint64_t time) {
    flush_bits();
    put_cycles(time);
  }

  // Any other packet, a CYC too, forces out the TNT and the TIPs that wait for it.
  void put_target(uint64_t time, uint64_t address) {
    const bool waits = settings_.defer_tips && bits_ != kNoBits && !cyc_is_due(time) &&
                       deferred_tips_.size() < kMostDeferredTips;
    if (waits) return deferred_tips_.push_back(address);
    put_ip(kTip, time, address);
  }

  void put_ip(uint8_t header, uint64_t time, uint64_t address) {
    begin_packet(time);
    put_address(header, address);
  }

  // Gives the 2, 4 or 6 low bytes in which the address differs from the last one.
  void put_address(uint8_t header, uint64_t address) {
    const uint64_t change = address ^ std::exchange(last_ip_, address);
    const unsigned pairs = 1 + (change >> 16 != 0 ? 1 : 0) + (change >> 32 != 0 ? 1 : 0);
    const uint64_t packet = header | pairs << 5 | address << 8;
    if (pairs < 3) return put_short(packet, 1 + 2 * pairs);
    pad_to(kPlaceOfLongAddress);
    put(packet, 1 + 2 * pairs);
    pad_to(0);
  }

  void leave_user() {
    put_short(kTipPgd, 1);
    timed_in_kernel_ = false;
  }

  void advance(uint64_t time) {
    for (; next_mtc_ <= time; next_mtc_ += mtc_cycles_) {
      begin_packet(next_mtc_);
      put_short(kMtcHeader | next_mtc_ / mtc_cycles_ << 8, 2);
      timed_in_kernel_ = true;
    }
  }

  void put_time(uint64_t time) {
    if (!settings_.tsc) return;
    begin_packet(time);
    pad_to(kPlaceOfTime);
    put(kTscHeader | time << 8, 8);
    pad_to(0);
    timed_in_kernel_ = true;
    if (!settings_.mtc) return;
    pad_to(kPlaceOfTime);
    put(kTma, 2);
    put(time / kCyclesPerCrystalTick & 0xffff, 3);
    put(time % kCyclesPerCrystalTick, 2);
    pad_to(0);
  }

  void put_mode() {
    pad_to(kPlaceOfMode);
    put(kMode64Bit, 2);
  }

  void put_frequency() { put_short(kCbr | kCoreBusRatio << 16, 4); }

  bool psb_is_due() const { return taken_ + bytes_.size() >= next_psb_; }

  // `address` is that of the next instruction, if it is in user space.
  void put_psb(uint64_t time, uint64_t address) {
    flush_bits();
    pad_to(0);
    next_psb_ = taken_ + bytes_.size() + (uint64_t{2048} << settings_.psb_period);
    put(kHalfPsb, 8);
    put(kHalfPsb, 8);
    returns_.clear();
    // The last address is now 0, but perf would expand a short one against the one before.
    last_ip_ = kNoAddress;
    if (address != kNoAddress) {
      put_short(kModeNoTransaction, 2);
      put_mode();
      put_ip(kFup, last_cyc_, address);
    } else {
      mode_is_due_ = true;
    }
    put_time(time);
    put_frequency();
    put_short(kPsbEnd, 2);
  }

  const PtSettings settings_;
  const uint64_t mtc_cycles_;
  const uint64_t least_cycles_;
  const uint64_t full_bits_;

  std::vector<uint8_t> bytes_;
  uint64_t taken_ = 0;
  uint64_t bits_ = kNoBits;
  std::vector<uint64_t> deferred_tips_;  // they follow the TNT that is being filled
  uint64_t last_ip_ = kNoAddress;
  ReturnStack<64> returns_;
  uint64_t next_psb_ = 0;
  uint64_t next_mtc_ = kNever;
  uint64_t last_cyc_ = 0;
  bool mode_is_due_ = true;
  bool timed_in_kernel_ = false;
};

}  // namespace

std::unique_ptr<Encoder> make_pt_encoder(const PtSettings& settings) {
  return std::make_unique<PtEncoder>(settings);
}

}  // namespace branchline::emulate
