#pragma once

// Runs a random program at random, and writes its trace in any of the ways that hardware may.

#include <cstdint>
#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "formats/pt/config.h"
#include "formats/pt/packet.h"
#include "formats/pt/random_program_test.h"

namespace branchline::formats::pt {

class RandomTrace {
 public:
  // The program is loaded at each of these. Their low bits are 0, so an address shows its offset.
  static constexpr uint64_t kProgram = 0x400000;
  static constexpr uint64_t kLibrary = 0x7f1200000000;
  static constexpr uint64_t kKernel = 0xffffffff81000000;
  static constexpr uint64_t kOffsetMask = 0xfffff;
  static constexpr uint64_t kStart = 1'000'000;

  Config config;
  std::vector<uint8_t> bytes;
  uint64_t instructions = 0;  // that were traced
  uint64_t time = kStart;

  // With a `filtered_file`, only the middle of the program is traced.
  RandomTrace(const RandomProgram& program, const std::string& filtered_file, bool timed,
              size_t branches, std::mt19937& random, size_t pads_before_deferred = 0)
      : program_(program), random_(random), pads_before_deferred_(pads_before_deferred) {
    config.tsc = timed;
    config.return_compression = !one_in(3);
    config.cyc = timed && one_in(3);
    config.mtc_period = random() % 5;
    config.tsc_per_crystal_numerator = kTicksPerCrystal;
    config.tsc_per_crystal_denominator = 1;
    config.nominal_ratio = 24;
    has_mtc_ = timed && !one_in(6);
    traces_kernel_ = filtered_file.empty() && one_in(3);
    if (!filtered_file.empty()) {
      const uint64_t start = program.blocks[RandomProgram::entry_of(2)].offset;
      const uint64_t end = program.blocks[RandomProgram::entry_of(9)].offset;
      config.filters = {{true, start, end - start, filtered_file}};
    }
    put_psb();
    enter();
    while (branches-- != 0) run_block();
    flush();
  }

 private:
  using Exit = isa::Exit;

  static constexpr uint64_t kTicksPerCrystal = 25;

  struct Location {
    size_t block;
    uint64_t base;
  };

  bool one_in(unsigned count) { return random_() % count == 0; }
  const RandomProgram::Block& block() const { return program_.blocks[here_.block]; }
  uint64_t address() const { return here_.base + block().offset; }

  bool is_traced() const {
    return config.filters.empty() ||
           block().offset - config.filters[0].start < config.filters[0].size;
  }

  void run_block() {
    if (bytes.size() > next_psb_) put_psb();
    if (enabled_ && here_.base != kKernel && one_in(700)) interrupt(random_() % (block().nops + 1));
    instructions += enabled_ ? block().nops + 1 : 0;
    pass_time(1 + random_() % (2 * block().nops + 12));
    const RandomProgram::Block& from = block();
    const Location next{here_.block + 1, here_.base};
    if (from.exit == Exit::kCall || from.exit == Exit::kIndirectCall) {
      stack_.push_back(next);
      if (enabled_) traced_calls_.push_back(next.base + program_.blocks[next.block].offset);
    }
    switch (from.exit) {
      case Exit::kConditional: {
        const bool taken = random_() % 100 < from.percent_taken;
        if (enabled_) put_bit(taken);
        here_.block = taken ? from.target : next.block;
        return;
      }
      case Exit::kJump:
      case Exit::kCall: here_.block = from.target; return arrive(false);
      case Exit::kReturn: return take_return();
      case Exit::kIndirectJump:
        here_.block = RandomProgram::entry_of(from.function) + random_() % 8;
        return arrive(true);
      case Exit::kIndirectCall:
        here_.block = RandomProgram::entry_of(
            from.function + 1 + random_() % (RandomProgram::kFunctions - from.function - 1));
        if (here_.base != kKernel) here_.base = one_in(2) ? kProgram : kLibrary;
        return arrive(true);
      default: return take_far_branch(next);
    }
  }

  void take_return() {
    here_ = stack_.back();
    stack_.pop_back();
    if (!enabled_) return arrive(false);
    const bool is_known = traced_calls_.size() > forgotten_ && traced_calls_.back() == address();
    if (!traced_calls_.empty()) traced_calls_.pop_back();
    forgotten_ = std::min(forgotten_, traced_calls_.size());
    if (!is_traced()) return arrive(true);
    is_known&& config.return_compression ? put_bit(true) : put_address(kTipOpcode, address());
  }

  void arrive(bool is_indirect) {
    if (!enabled_) return enter();
    if (!is_traced()) {
      // Erratum SKL014 leaves the address out.
      one_in(4) && !is_indirect ? put_packet({kTipDisableOpcode})
                                : put_address(kTipDisableOpcode, address());
      enabled_ = false;
    } else if (is_indirect && defers_ && bits_ != 1 && deferred_.size() < 5) {
      deferred_.push_back(address());
    } else if (is_indirect) {
      put_address(kTipOpcode, address());
    }
  }

  void enter() {
    enabled_ = is_traced();
    if (enabled_) put_address(kTipEnableOpcode, address());
  }

  // In the kernel, the same instruction stands for the way back.
  void take_far_branch(Location next) {
    if (traces_kernel_) {
      if (here_.base == kKernel) {
        here_ = caller_;
        stack_.resize(user_depth_);
      } else {
        caller_ = next;
        user_depth_ = stack_.size();
        here_ = {0, kKernel};
      }
      if (one_in(2)) put_packet({kExtendedHeader, kPipOpcode, 2, 1, 0, 0, 0, 0});
      return put_address(kTipOpcode, address());
    }
    here_ = next;
    if (!enabled_) return;
    stay_in_kernel();
    enter();
  }

  void interrupt(uint64_t nops) {
    put_address(0x1d, address() + nops);
    stay_in_kernel();
    put_address(kTipEnableOpcode, address() + nops);
    enabled_ = true;
  }

  void stay_in_kernel() {
    put_packet({kTipDisableOpcode});
    enabled_ = false;
    if (one_in(2)) forgotten_ = traced_calls_.size();  // the kernel's calls have pushed them out
    pass_time(random_() % (one_in(2) ? 3000 : 30));
    if (one_in(12)) put_time();
  }

  void pass_time(uint64_t ticks) {
    const uint64_t period = kTicksPerCrystal << config.mtc_period;
    const uint64_t end = time + ticks;
    while (has_mtc_ && (time / period + 1) * period <= end) {
      time = (time / period + 1) * period;
      put_packet({kMtcHeader, static_cast<uint8_t>(time / period)});
    }
    time = end;
  }

  void put_psb() {
    flush();
    for (int pair = 0; pair < 8; ++pair) put(0x8202, 2);
    put_time();
    put(0x0199, 2);
    last_ip_ = 0;
    if (enabled_) put_address(0x1d, address());
    put(0x2302, 2);
    traced_calls_.clear();
    forgotten_ = 0;
    next_psb_ = bytes.size() + psb_period_;
  }

  void put_time() {
    if (!config.tsc) return;
    put_packet({0x19});
    put(time, 7);
    if (has_mtc_)
      put(0x7302 | (time / kTicksPerCrystal & 0xffff) << 16 | time % kTicksPerCrystal << 40, 7);
    put(0x0302 | (one_in(8) ? 20 : 30) << 16, 4);
  }

  void put_bit(bool taken) {
    if (bits_ == 1) put_cycles();
    bits_ = bits_ << 1 | (taken ? 1 : 0);
    if (bits_ >> (long_tnts_ ? 47 : 6) != 0) flush();
  }

  void flush() {
    if (bits_ == 1) return;
    pad();
    bits_ >> 7 == 0 ? put(bits_ << 1, 1) : put(0xa302 | bits_ << 16, 8);
    bits_ = 1;
    if (!deferred_.empty()) bytes.resize(bytes.size() + pads_before_deferred_);
    for (const uint64_t target : std::exchange(deferred_, {})) put_compressed(kTipOpcode, target);
  }

  void put_cycles() {
    const uint64_t cycles = (time - last_cyc_) * 30 / 24;
    if (!config.cyc || cycles < least_cycles_) return;
    last_cyc_ = time;
    put(cycles << 3 | (cycles >> 5 != 0 ? 7 : 3), 1);
    for (uint64_t rest = cycles >> 5; rest != 0; rest >>= 7)
      put(rest << 1 | (rest >> 7 != 0 ? 1 : 0), 1);
  }

  void put_packet(std::initializer_list<uint8_t> packet) {
    flush();
    put_cycles();
    pad();
    bytes.insert(bytes.end(), packet);
  }

  void put_address(uint8_t opcode, uint64_t target) {
    put_packet({});
    put_compressed(opcode, target);
  }

  void put_compressed(uint8_t opcode, uint64_t target) {
    const uint64_t change = target ^ std::exchange(last_ip_, target);
    const unsigned compression = change >> 16 == 0 ? 1 : change >> 32 == 0 ? 2 : one_in(2) ? 3 : 6;
    pad();
    put(compression << 5 | opcode, 1);
    put(target, kAddressBytes[compression]);
  }

  void pad() {
    if (pads_ && one_in(4)) bytes.insert(bytes.end(), random_() % 11, 0);
  }

  void put(uint64_t value, int size) {
    for (int byte = 0; byte < size; ++byte) bytes.push_back(value >> 8 * byte);
  }

  const RandomProgram& program_;
  std::mt19937& random_;
  const size_t pads_before_deferred_;
  const bool pads_ = one_in(2);
  const bool long_tnts_ = one_in(4);
  const bool defers_ = one_in(3);
  const uint64_t least_cycles_ = one_in(2) ? 1 : 64;
  const size_t psb_period_ = 512 << random_() % 7;
  bool has_mtc_ = false;
  bool traces_kernel_ = false;

  Location here_{0, kProgram};
  std::vector<Location> stack_;
  Location caller_{};  // of the kernel
  size_t user_depth_ = 0;

  bool enabled_ = false;
  std::vector<uint64_t> traced_calls_;  // as a decoder has them
  size_t forgotten_ = 0;                // the oldest, whose returns are not compressed
  uint64_t bits_ = 1;
  std::vector<uint64_t> deferred_;
  uint64_t last_ip_ = 0;
  uint64_t last_cyc_ = kStart;
  size_t next_psb_ = 0;
};

}  // namespace branchline::formats::pt
