#include "formats/pt/format.h"

#include <algorithm>
#include <bit>
#include <memory>

#include "base/error.h"
#include "formats/pt/description.h"
#include "formats/pt/listing.h"
#include "formats/pt/protocol.h"
#include "formats/pt/sync.h"
#include "input/bare_process.h"
#include "input/streams.h"

namespace branchline::formats::pt {
namespace {

using enum Info::Word;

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

Config read_config(const perfdata::Recording& recording, const Info& info, uint64_t bits) {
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
      .errata = Errata::of(recording.features().cpuid),
      .filters = parse_address_filters(info.filter(recording.is_swapped())),
  };
}

bool is_32_bit(std::string_view arch) { return arch.starts_with('i') && arch.ends_with("86"); }

bool has_times(const perfdata::Recording& recording, const Info& info, uint64_t bits) {
  const auto has_time = [](const perfdata::Event& event) { return event.has(PERF_SAMPLE_TIME); };
  return (bits & info[kTscBit]) != 0 && info[kHasTimeZero] != 0 &&
         static_cast<uint32_t>(info[kTimeMultiplier]) != 0 &&
         std::ranges::all_of(recording.events(), has_time);
}

bool is_placed_by_time(const perfdata::Recording& recording, input::Description words) {
  const Info info(words);
  const auto traced = std::ranges::find(recording.events(), info[kPmuType],
                                        [](const auto& event) { return event.attr.type; });
  return traced != recording.events().end() && has_times(recording, info, traced->attr.config);
}

input::TraceSource read_source(const perfdata::Recording& recording, const input::Survey& survey,
                               bool ignore_time) {
  const Info info(survey.info->words);
  const auto refuse = [&](std::string_view problem) {
    return file_error(recording.name(), survey.info->offset, problem);
  };
  if (survey.info->words.size() <= kPerCpu) throw refuse("the Intel PT description is too short");
  if (info[kTimeShift] >= 64) throw refuse("the Intel PT description has an impossible time shift");
  const auto& events = recording.events();
  const perfdata::Event& traced =
      input::traced_event(recording, survey, info[kPmuType], "Intel PT");

  Config config = read_config(recording, info, traced.attr.config);
  const auto multiplier = static_cast<uint32_t>(info[kTimeMultiplier]);
  const auto samples_trace = [](const perfdata::Event& event) {
    return event.has(PERF_SAMPLE_AUX);
  };

  input::TraceSource source;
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

  input::StreamRules rules{.switch_source = static_cast<input::SwitchSource>(
                               std::min<uint64_t>(info[kSwitchSource], 3))};
  rules.sees_switches = source.per_cpu && !source.timeless && !traced.attr.exclude_kernel &&
                        std::none_of(events.begin(), events.end(), samples_trace) &&
                        (rules.switch_source == input::SwitchSource::kTracepoint ||
                         rules.switch_source == input::SwitchSource::kCpuWide);
  rules.follows_cpus = !source.per_cpu;
  if (rules.sees_switches) config.switching_kernel = survey.kernel_text;
  source.is_partial = info[kSnapshotMode] != 0 || info[kFilterLength] != 0;
  if (info[kSnapshotMode] != 0 || std::any_of(events.begin(), events.end(), samples_trace)) {
    rules.joins_snapshots = true;
    rules.remove_overlap = [&recording, has_tsc = config.tsc](Bytes earlier, Bytes later) {
      const Novelty novelty = remove_overlap(earlier, later, has_tsc);
      recording.release(earlier);
      return std::pair(novelty.bytes, novelty.continues);
    };
  }
  source.catch_up = [builder = input::StreamBuilder(survey, rules)](
                        input::TraceSource& own) mutable { builder.extend(own, own.streams); };
  source.catch_up(source);
  if (source.timeless) source.catch_up = nullptr;
  source.protocol = make_protocol(std::move(config));
  return source;
}

// A bare stream, such as other collectors write, of one thread.
input::TraceSource bare_source(Bytes trace, trace::ThreadId thread, const std::string& cpuid) {
  input::TraceSource source;
  source.event.name = "intel_pt//";
  source.event.attr.type = PERF_TYPE_MAX;
  source.event.attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID;
  source.event.attr.exclude_guest = 1;
  source.has_power_events = true;
  source.protocol = make_protocol({.errata = Errata::of(cpuid)});
  // Any reference will do for a first TSC, as long as it is not 0.
  const trace::Span span{.bytes = trace, .reference = uint64_t{1} << 55, .owner = thread};
  if (!trace.empty()) source.streams.push_back({.spans = {span}});
  return source;
}

input::FoundTrace open(const perfdata::Recording& recording, const input::Survey& survey,
                       const input::SourceOptions& options, Warnings& /*warnings*/) {
  input::FoundTrace found{.list_packets = list_packets};
  if (options.decode) found.source = read_source(recording, survey, options.ignore_time);
  return found;
}

std::optional<input::FoundTrace> open_bare(const input::SourceOptions& options,
                                           history::History& history, Warnings& /*warnings*/) {
  if (!options.raw) return std::nullopt;
  const auto file = std::make_shared<InputFile>(options.path);
  if (from_first_psb(file->bytes()).empty()) {
    throw file_error(file->name(), file->bytes().size(), "no PSB packet, so it is not Intel PT");
  }
  const trace::ThreadId thread = input::add_bare_process(options.images, history);
  input::FoundTrace found{.bare_stream = file->bytes()};
  found.list_packets = [file](Bytes buffer, std::string& out, const auto& line_done) {
    list_packets(buffer, out, line_done);
  };
  if (options.decode) {
    found.source = bare_source(file->bytes(), thread, options.cpuid);
    found.source->release = [file](Bytes bytes) { file->release(bytes); };
  }
  return found;
}

}  // namespace

constinit const input::Format kFormat = {
    .type = perfdata::AuxtraceType::kIntelPt,
    .architecture = files::Origin::Architecture::kX86,
    .open = open,
    .open_standalone = open_bare,
    .append_description = append_description,
    .is_placed_by_time = is_placed_by_time,
    .decodes_quickly = true,
    .advice = {.for_overflows =
                   "record less: -e intel_pt/cyc=0,mtc_period=9/u, or an address --filter",
               .for_holes = "record while no virtual machine runs: they turn tracing off",
               .for_times = "record with -e intel_pt/tsc/u and --timestamp",
               .for_finer_times = "for finer times, record with -e intel_pt/cyc/u"},
    .in_perf = {.config_section = "intel-pt"},
};

}  // namespace branchline::formats::pt
