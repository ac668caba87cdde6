#include "emulate/intel_pt.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "emulate/pt_encoder.h"
#include "perfdata/preamble.h"

namespace branchline::emulate {
namespace {

constexpr uint32_t kPmuType = 8;

// A field of the event's config, which is laid out as the IA32_RTIT_CTL register.
struct Term {
  std::string_view name;
  unsigned shift;
  uint64_t most;

  constexpr uint64_t mask() const { return most << shift; }
  constexpr unsigned in(uint64_t config) const { return config >> shift & most; }
};

constexpr Term kCyc{"cyc", 1, 1};
constexpr Term kMtc{"mtc", 9, 1};
constexpr Term kTsc{"tsc", 10, 1};
constexpr Term kNoRetComp{"noretcomp", 11, 1};
constexpr Term kMtcPeriod{"mtc_period", 14, 15};
constexpr Term kCycThresh{"cyc_thresh", 19, 15};
constexpr Term kPsbPeriod{"psb_period", 24, 15};
constexpr std::array kTerms = {kCyc, kCycThresh, kMtc, kMtcPeriod, kNoRetComp, kPsbPeriod, kTsc};

constexpr uint64_t kTraceBranches = 1 | 1 << 13;
constexpr uint64_t kDefaultConfig =
    kTraceBranches | kTsc.mask() | kMtc.mask() | 3 << kMtcPeriod.shift | 3 << kPsbPeriod.shift;

void apply_term(uint64_t& config, std::string_view text) {
  const size_t equals = text.find('=');
  const std::string_view name = trim(text.substr(0, equals));
  const auto* term =
      std::find_if(kTerms.begin(), kTerms.end(), [&](const Term& t) { return t.name == name; });
  if (term == kTerms.end()) {
    std::string names;
    for (const Term& known : kTerms) append(names, "{}{}", names.empty() ? "" : ", ", known.name);
    throw UsageError("unknown term '{}': the emulated intel_pt has {}", name, names);
  }
  const auto value = equals == std::string_view::npos ? 1 : parse_unsigned(text.substr(equals + 1));
  if (!value || *value > term->most) {
    throw UsageError("'{}': {} takes a number from 0 to {}", text, name, term->most);
  }
  config = (config & ~term->mask()) | *value << term->shift;
}

uint64_t parse_config(std::string_view event) {
  constexpr std::string_view kStart = "intel_pt/";
  const size_t end = event.find('/', kStart.size());
  if (!event.starts_with(kStart) || end == std::string_view::npos) {
    throw UsageError("cannot emulate '{}': the event must be intel_pt/TERMS/u", event);
  }
  if (const auto modifiers = event.substr(end + 1); !modifiers.empty() && modifiers != "u") {
    throw UsageError("cannot emulate '/{}': only user space is traced, as with '/u'", modifiers);
  }
  uint64_t config = kDefaultConfig;
  for (const auto term : split(event.substr(kStart.size(), end - kStart.size()), ',')) {
    apply_term(config, term);
  }
  return config;
}

class IntelPt final : public Protocol {
 public:
  explicit IntelPt(std::string_view event) : event_(event), config_(parse_config(event)) {}

  Description describe() const override {
    return {.event = event_,
            .pmu = "intel_pt",
            .pmu_type = kPmuType,
            .config = config_,
            .architecture = "x86_64",
            .cpuid = "GenuineIntel,6,94,3",  // Skylake, whose packets we write
            .timed = kTsc.in(config_) != 0};
  }

  perfdata::Payload auxtrace_info(bool per_cpu) const override {
    using Switches = perfdata::IntelPtInfo::Switches;
    return perfdata::auxtrace_info(
        {.pmu_type = kPmuType,
         .clock = {.shift = kTimeShift, .multiplier = kTimeMult, .has_zero = true},
         .switches = per_cpu ? Switches::kCpuWide : Switches::kNone,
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
                            .mtc_period = kMtcPeriod.in(config_),
                            .cyc_threshold = kCycThresh.in(config_),
                            .psb_period = kPsbPeriod.in(config_)});
  }

 private:
  std::string event_;
  uint64_t config_;
};

}  // namespace

std::unique_ptr<Protocol> make_intel_pt(std::string_view event) {
  return std::make_unique<IntelPt>(event);
}

}  // namespace branchline::emulate
