#include "emulate/intel_pt.h"

#include <array>

#include "base/error.h"
#include "emulate/architecture.h"
#include "emulate/pt_encoder.h"
#include "emulate/terms.h"
#include "perfdata/preamble.h"

namespace branchline::emulate {
namespace {

constexpr uint32_t kPmuType = 8;

// The event's config is laid out as the IA32_RTIT_CTL register.
constexpr Term kCyc{"cyc", 1, 1};
constexpr Term kMtc{"mtc", 9, 1};
constexpr Term kTsc{"tsc", 10, 1};
constexpr Term kNoRetComp{"noretcomp", 11, 1};
constexpr Term kMtcPeriod{"mtc_period", 14, 15};
constexpr Term kCycThresh{"cyc_thresh", 19, 15};
constexpr Term kPsbPeriod{"psb_period", 24, 15};
// A real processor makes these two choices itself, so they are not in the recorded config.
constexpr Term kDeferTips{"defer_tips", 62, 1};
constexpr Term kLongTnt{"long_tnt", 63, 1};
constexpr std::array kTerms = {kCyc,       kCycThresh, kDeferTips, kLongTnt, kMtc,
                               kMtcPeriod, kNoRetComp, kPsbPeriod, kTsc};

constexpr uint64_t kTraceBranches = 1 | 1 << 13;
constexpr uint64_t kDefaultConfig =
    kTraceBranches | kTsc.mask() | kMtc.mask() | 3 << kMtcPeriod.shift | 3 << kPsbPeriod.shift;

class IntelPt final : public Protocol {
 public:
  IntelPt(std::string_view event, bool snapshots)
      : event_(event),
        config_(parse_config(event, kX86.pmu, kTerms, kDefaultConfig)),
        snapshots_(snapshots) {}

  Description describe() const override {
    return {.event = event_,
            .pmu = std::string(kX86.pmu),
            .pmu_type = kPmuType,
            .config = config_ & ~(kDeferTips.mask() | kLongTnt.mask()),
            .architecture = std::string(kX86.name),
            .cpuid = "GenuineIntel,6,94,3",  // Skylake, whose packets we write
            .timed = kTsc.in(config_) != 0,
            .sync_period = uint64_t{2048} << kPsbPeriod.in(config_)};
  }

  perfdata::Payload auxtrace_info(bool per_cpu) const override {
    using Switches = perfdata::IntelPtInfo::Switches;
    return perfdata::auxtrace_info(
        {.pmu_type = kPmuType,
         .clock = {.shift = kTimeShift, .multiplier = kTimeMult, .has_zero = true},
         .switches = per_cpu ? Switches::kCpuWide : Switches::kNone,
         .snapshots = snapshots_,
         .per_cpu = per_cpu,
         .tsc_mask = kTsc.mask(),
         .noretcomp_mask = kNoRetComp.mask(),
         .mtc_mask = kMtc.mask(),
         .mtc_period_mask = kMtcPeriod.mask(),
         .cyc_mask = kCyc.mask(),
         .crystal_numerator = 2 * kCyclesPerCrystalTick,
         .crystal_denominator = 2,
         .max_non_turbo_ratio = kCoreBusRatio});
  }

  std::unique_ptr<Encoder> make_encoder() const override {
    return make_pt_encoder({.tsc = kTsc.in(config_) != 0,
                            .mtc = kMtc.in(config_) != 0,
                            .cyc = kCyc.in(config_) != 0,
                            .compress_returns = kNoRetComp.in(config_) == 0,
                            .defer_tips = kDeferTips.in(config_) != 0,
                            .long_tnt = kLongTnt.in(config_) != 0,
                            .mtc_period = kMtcPeriod.in(config_),
                            .cyc_threshold = kCycThresh.in(config_),
                            .psb_period = kPsbPeriod.in(config_)});
  }

 private:
  std::string event_;
  uint64_t config_;
  bool snapshots_;
};

}  // namespace

std::unique_ptr<Protocol> make_intel_pt(std::string_view event, const FileSettings& settings) {
  auto protocol = std::make_unique<IntelPt>(event, settings.keeper != nullptr);
  if (!protocol->describe().timed && !settings.per_thread) {
    throw UsageError("tsc=0 needs --per-thread: only times tell a CPU's threads apart");
  }
  return protocol;
}

}  // namespace branchline::emulate
