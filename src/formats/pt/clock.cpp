#include "formats/pt/clock.h"

namespace branchline::formats::pt {
namespace {

constexpr uint64_t kTscRange = uint64_t{1} << 56;

// A TSC may be written after an MTC that is a little later. This much is not a wrap.
constexpr uint64_t kMaxTscSlip = 0x10000;

// A measured rate this far above the nominal one means that the core's clock stopped in between.
constexpr double kMaxSlowdown = 1.25;

// Whether cycles before and after the packet may not be counted on one scale.
bool breaks_cycle_count(PacketType type) {
  using enum PacketType;
  return type == kBad || type == kTsc || type == kTma || type == kTipDisable ||
         type == kTraceStop || type == kOverflow || type == kExecStop || type == kMwait ||
         type == kPowerEntry || type == kPowerExit;
}

}  // namespace

uint64_t widen_tsc(uint64_t tsc, uint64_t reference) {
  const uint64_t wide = tsc | (reference & ~(kTscRange - 1));
  if (wide < reference) return reference - wide > kTscRange / 2 ? wide + kTscRange : wide;
  return wide - reference > kTscRange / 2 ? wide - kTscRange : wide;
}

bool Clock::on_tsc(uint64_t payload, uint64_t buffer_reference, bool after_cyc) {
  lose_alignment();
  const bool usable = reference != 0 || now != 0;
  if (reference != 0) {
    now = last_tsc = widen_tsc(payload, reference);
    reference = 0;
  } else if (now != 0) {
    last_tsc = payload | (now & ~(kTscRange - 1));
    const bool wrapped = last_tsc < now && now - last_tsc >= kMaxTscSlip &&
                         (buffer_reference == 0 || last_tsc + kTscRange < buffer_reference);
    if (wrapped) last_tsc += kTscRange;
    now = wrapped ? last_tsc : std::max(now, last_tsc);
  }
  if (after_cyc) {
    anchor = {now, 0};
    measured_ticks_per_cycle = kUnmeasured;
  }
  return usable;
}

bool Clock::on_tma(const Config& config, uint16_t crystal_bits, uint16_t fast_counter) {
  if (config.tsc_per_crystal_numerator == 0 || config.tsc_per_crystal_denominator == 0)
    return false;
  const uint64_t since_mtc = crystal_bits & ((1U << config.mtc_period) - 1);
  crystal = {.aligned = true,
             .last_mtc = static_cast<uint8_t>(crystal_bits >> config.mtc_period),
             .base = last_tsc - fast_counter - crystal_to_tsc(config, since_mtc)};
  return true;
}

bool Clock::on_mtc(const Config& config, uint8_t mtc, bool after_cyc, Lookahead ahead) {
  if (!crystal.aligned) return false;
  if (after_cyc) {
    anchor_at_mtc(config, mtc);
    measure(config, ahead);
  } else {
    now = std::max(now, crystal.advance(config, mtc));
  }
  return true;
}

void Clock::anchor_at_mtc(const Config& config, uint8_t mtc) {
  now = std::max(now, crystal.advance(config, mtc));
  anchor = {now, 0};
}

void Clock::measure(const Config& config, Lookahead ahead) {
  measured_ticks_per_cycle = measure_ticks_per_cycle(config, ahead);
}

void Clock::measure(const Config& config, uint64_t cycles, uint8_t next_mtc) {
  const uint64_t reached = Crystal(crystal).advance(config, next_mtc);
  measured_ticks_per_cycle =
      reached < now ? kUnmeasured : ticks_per_cycle(config, reached, cycles, core_ratio);
}

bool Clock::on_cbr(const Config& config, uint8_t ratio) {
  if (ratio == core_ratio) return false;
  core_ratio = ratio;
  nominal_ticks_per_cycle = ratio == 0 ? 0 : static_cast<double>(config.nominal_ratio) / ratio;
  anchor = {now, 0};
  anchor_use.moved = true;
  return true;
}

// Counts the cycles up to the next MTC that a CYC pins down.
double Clock::measure_ticks_per_cycle(const Config& config, Lookahead ahead) const {
  Crystal later = crystal;
  uint64_t time = now;
  uint64_t cycles = 0;
  uint8_t ratio = 0;
  for (bool after_cyc = true;;) {
    cycles += ahead.pass_common(after_cyc);
    const Packet packet = ahead.next();
    if (breaks_cycle_count(packet.type)) return kUnmeasured;
    if (packet.type == PacketType::kCyc) cycles += packet.payload;
    if (packet.type == PacketType::kCbr) {
      if (ratio != 0 && ratio != packet.payload) return kUnmeasured;
      ratio = packet.payload;
    }
    if (packet.type == PacketType::kMtc) {
      const uint64_t reached = later.advance(config, packet.payload);
      if (reached < time) return kUnmeasured;
      time = reached;
      if (after_cyc) break;
    }
    after_cyc = packet.type == PacketType::kCyc;
  }
  return ticks_per_cycle(config, time, cycles, ratio != 0 ? ratio : core_ratio);
}

double Clock::ticks_per_cycle(const Config& config, uint64_t time, uint64_t cycles,
                              uint8_t ratio) const {
  if (cycles == 0) return kUnmeasured;
  const double measured = static_cast<double>(time - now) / static_cast<double>(cycles);
  if (ratio == 0) return measured;
  const double nominal = static_cast<double>(config.nominal_ratio) / ratio;
  return measured > nominal && measured / nominal > kMaxSlowdown ? kUnmeasured : measured;
}

uint64_t Clock::ticks_for(const Config& config, uint64_t instructions) const {
  const uint64_t cycles = 2 * instructions;
  const bool scalable = core_ratio != 0 && config.nominal_ratio != 0;
  return scalable ? cycles * config.nominal_ratio / core_ratio : cycles;
}

}  // namespace branchline::formats::pt
