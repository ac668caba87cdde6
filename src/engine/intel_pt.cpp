#include "engine/intel_pt.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "decode/pt/protocol.h"
#include "decode/pt/sync.h"
#include "engine/streams.h"

namespace branchline::engine {
namespace {

namespace pt = decode::pt;

// The words of the AUXTRACE_INFO record. Old recorders wrote fewer.
enum Word : uint8_t {
  kPmuType,
  kTimeShift,
  kTimeMultiplier,
  kTimeZero,
  kHasTimeZero,
  kTscBit,
  kNoReturnCompressionBit,
  kSwitchSource,
  kSnapshotMode,
  kPerCpu,
  kMtcBit,
  kMtcPeriodBits,
  kCrystalNumerator,
  kCrystalDenominator,
  kCycBit,
  kNominalRatio,
  kFilterLength,
  kFilter,
};

// Bits of the event's config, which are those of the IA32_RTIT_CTL register.
constexpr uint64_t kPassThrough = 1;  // the driver leaves BranchEn as it is given
constexpr uint64_t kCycEnable = 1 << 1;
constexpr uint64_t kPowerEvents = 1 << 4;
constexpr uint64_t kBranchEnable = 1 << 13;
constexpr uint64_t kCycThreshold = 0xf << 19;
constexpr uint64_t kDisableTnt = uint64_t{1} << 55;

uint64_t field(uint64_t value, uint64_t mask) {
  return mask == 0 ? 0 : (value & mask) >> std::countr_zero(mask);
}

class Info {
 public:
  explicit Info(const std::vector<uint64_t>& words) : words_(words) {}

  uint64_t operator[](Word word) const { return word < words_.size() ? words_[word] : 0; }

  // The text is stored in words, which the reader has put in host order.
  std::string filter(bool swapped) const {
    std::string text;
    for (size_t i = kFilter; i < words_.size() && text.size() < (*this)[kFilterLength]; ++i) {
      const uint64_t word = swapped ? __builtin_bswap64(words_[i]) : words_[i];
      text.append(reinterpret_cast<const char*>(&word), sizeof word);
    }
    return text.substr(0, text.find('\0'));
  }

 private:
  const std::vector<uint64_t>& words_;
};

pt::Config read_config(const perfdata::Recording& recording, const Info& info, uint64_t bits) {
  return {
      .branches = (bits & kPassThrough) == 0 || (bits & kBranchEnable) != 0,
      .branch_bits = (bits & kDisableTnt) == 0,
      .return_compression = (bits & info[kNoReturnCompressionBit]) == 0,
      .tsc = (bits & info[kTscBit]) != 0,
      .cyc = (bits & kCycEnable) != 0,
      .cyc_threshold =
          static_cast<unsigned>((bits & kCycEnable) != 0 ? field(bits, kCycThreshold) : 0),
      .mtc_period = static_cast<unsigned>(field(bits, info[kMtcPeriodBits]) & 0xf),
      .tsc_per_crystal_numerator = static_cast<uint32_t>(info[kCrystalNumerator]),
      .tsc_per_crystal_denominator = static_cast<uint32_t>(info[kCrystalDenominator]),
      .nominal_ratio = static_cast<unsigned>(info[kNominalRatio]),
      .errata = pt::Errata::of(recording.features().cpuid),
      .filters = pt::parse_address_filters(info.filter(recording.is_swapped())),
  };
}

bool is_32_bit(std::string_view arch) { return arch.starts_with('i') && arch.ends_with("86"); }

bool has_times(const perfdata::Recording& recording, const Info& info, uint64_t bits) {
  const auto has_time = [](const perfdata::Event& event) { return event.has(PERF_SAMPLE_TIME); };
  return (bits & info[kTscBit]) != 0 && info[kHasTimeZero] != 0 &&
         static_cast<uint32_t>(info[kTimeMultiplier]) != 0 &&
         std::ranges::all_of(recording.events(), has_time);
}

}  // namespace

bool starts_as_timed_intel_pt(const perfdata::Recording& recording) {
  perfdata::FileCursor cursor(recording);
  const perfdata::Record* record = cursor.next();
  for (; record != nullptr && !is_kernel_record(record->type); record = cursor.next()) {
    if (record->type != perfdata::RecordType::kAuxtraceInfo) continue;
    const auto [type, stated] = perfdata::read_auxtrace_info(*record);
    const std::vector<uint64_t> words(stated.begin(), stated.end());
    const Info info(words);
    const auto traced = std::ranges::find(recording.events(), info[kPmuType],
                                          [](const auto& event) { return event.attr.type; });
    return type == perfdata::AuxtraceType::kIntelPt && traced != recording.events().end() &&
           has_times(recording, info, traced->attr.config);
  }
  return false;
}

TraceSource open_intel_pt(const perfdata::Recording& recording, const Survey& survey,
                          bool ignore_time) {
  const Info info(survey.info->words);
  const auto refuse = [&](std::string_view problem) {
    return file_error(recording.name(), survey.info->offset, problem);
  };
  if (survey.info->words.size() <= kPerCpu) throw refuse("the Intel PT description is too short");
  if (info[kTimeShift] >= 64) throw refuse("the Intel PT description has an impossible time shift");
  const auto& events = recording.events();
  const perfdata::Event& traced = traced_event(recording, survey, info[kPmuType], "Intel PT");

  pt::Config config = read_config(recording, info, traced.attr.config);
  const auto multiplier = static_cast<uint32_t>(info[kTimeMultiplier]);
  const auto samples_trace = [](const perfdata::Event& event) {
    return event.has(PERF_SAMPLE_AUX);
  };

  TraceSource source;
  source.event = traced;
  source.per_cpu = info[kPerCpu] != 0;
  source.has_power_events = (traced.attr.config & kPowerEvents) != 0;
  source.scale = {info[kTimeShift], std::max(multiplier, 1U), info[kTimeZero]};
  source.timeless = ignore_time || !has_times(recording, info, traced.attr.config);
  if (is_32_bit(recording.features().arch) && survey.kernel_text != 0) {
    config.kernel_start = source.kernel_start = survey.kernel_text;
  }

  // The TSC runs at the nominal frequency, which is a multiple of a bus clock of about 100 MHz.
  constexpr uint64_t kBusHertz = 100'000'000;
  const uint64_t tsc_hertz = source.scale.duration_in_ticks(1'000'000'000);
  if (config.nominal_ratio == 0) config.nominal_ratio = (tsc_hertz + kBusHertz / 2) / kBusHertz;
  source.nominal_ratio = config.nominal_ratio;
  source.bus_kilohertz = tsc_hertz / std::max(config.nominal_ratio, 1U) / 1000;

  StreamRules rules{.switch_source =
                        static_cast<SwitchSource>(std::min<uint64_t>(info[kSwitchSource], 3))};
  rules.sees_switches = source.per_cpu && !source.timeless && !traced.attr.exclude_kernel &&
                        std::none_of(events.begin(), events.end(), samples_trace) &&
                        (rules.switch_source == SwitchSource::kTracepoint ||
                         rules.switch_source == SwitchSource::kCpuWide);
  rules.follows_cpus = !source.per_cpu;
  if (rules.sees_switches) config.switching_kernel = survey.kernel_text;
  if (info[kSnapshotMode] != 0 || std::any_of(events.begin(), events.end(), samples_trace)) {
    rules.remove_overlap = [&recording, has_tsc = config.tsc](Bytes earlier, Bytes later) {
      const pt::Novelty novelty = pt::remove_overlap(earlier, later, has_tsc);
      recording.release(earlier);
      return std::pair(novelty.bytes, novelty.continues);
    };
  }
  source.catch_up = [builder = StreamBuilder(survey, rules)](TraceSource& own) mutable {
    builder.extend(own, own.streams);
  };
  source.catch_up(source);
  if (source.timeless) source.catch_up = nullptr;
  source.protocol = pt::make_protocol(std::move(config));
  return source;
}

TraceSource open_raw_intel_pt(Bytes trace, trace::ThreadId thread, const std::string& cpuid) {
  TraceSource source;
  source.event.name = "intel_pt//";
  source.event.attr.type = PERF_TYPE_MAX;
  source.event.attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID;
  source.event.attr.exclude_guest = 1;
  source.has_power_events = true;
  source.protocol = pt::make_protocol({.errata = pt::Errata::of(cpuid)});
  // Any reference will do for a first TSC, as long as it is not 0.
  const trace::Span span{.bytes = trace, .reference = uint64_t{1} << 55, .owner = thread};
  if (!trace.empty()) source.streams.push_back({.spans = {span}});
  return source;
}

}  // namespace branchline::engine
