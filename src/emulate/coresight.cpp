#include "emulate/coresight.h"

#include <array>

#include "base/error.h"
#include "emulate/architecture.h"
#include "emulate/etm_encoder.h"
#include "emulate/terms.h"
#include "perfdata/preamble.h"

namespace branchline::emulate {
namespace {

constexpr uint32_t kEtmPmuType = 9;

constexpr Term kSink{"@", 0, 0};
constexpr Term kCycles{"cycacc", 12, 1};
constexpr Term kContextId{"contextid", 14, 1};
constexpr Term kTimestamp{"timestamp", 28, 1};
constexpr Term kReturnStack{"retstack", 29, 1};
constexpr std::array kEtmTerms = {kContextId, kCycles, kReturnStack, kTimestamp, kSink};

// The kernel's fixed formula while it gives valid IDs, and otherwise the lowest free ones.
std::vector<uint8_t> assign_trace_ids(const std::vector<uint32_t>& cpus) {
  constexpr uint32_t kFirstFixedId = 0x10;
  constexpr uint32_t kHighestId = 0x6f;
  if (cpus.size() > kHighestId) throw UsageError("CoreSight has IDs for {} CPUs", kHighestId);
  const bool fixed = kFirstFixedId + 2 * cpus.back() <= kHighestId;
  std::vector<uint8_t> ids;
  ids.reserve(cpus.size());
  for (const uint32_t cpu : cpus) ids.push_back(fixed ? kFirstFixedId + 2 * cpu : ids.size() + 1);
  return ids;
}

uint64_t config_of(std::string_view event, const FileSettings& settings) {
  const bool per_thread = settings.per_thread;
  const uint64_t cpu_wide = kTimestamp.mask() | kContextId.mask();
  uint64_t config = parse_config(event, kAArch64.pmu, kEtmTerms,
                                 per_thread && !settings.needs_times ? 0 : cpu_wide);
  if (!per_thread && (config & cpu_wide) != cpu_wide) {
    throw UsageError("--cpu needs timestamp and contextid, to order CPUs and tell threads apart");
  }
  // Once it goes by time, perf knows threads only from context packets.
  if (kTimestamp.in(config) != 0) config |= kContextId.mask();
  return config;
}

class CoreSight final : public Protocol {
 public:
  CoreSight(std::string_view event, const FileSettings& settings)
      : event_(event),
        config_(config_of(event, settings)),
        snapshots_(settings.keeper != nullptr),
        cpus_(settings.cpus),
        etm_{.timestamps = kTimestamp.in(config_) != 0,
             .context_ids = kContextId.in(config_) != 0,
             .cycle_counts = kCycles.in(config_) != 0,
             .return_stack = kReturnStack.in(config_) != 0,
             .trace_ids = assign_trace_ids(cpus_)},
        shared_sink_(settings.per_thread ? nullptr : std::make_shared<Sink>()) {}

  Description describe() const override {
    return {.event = event_,
            .pmu = std::string(kAArch64.pmu),
            .pmu_type = kEtmPmuType,
            .config = config_,
            .architecture = std::string(kAArch64.name),
            .cpuid = "0x00000000410fd0c0",  // Neoverse N1
            .timed = etm_.timestamps,
            .has_sink = true,
            .sync_period = kEtmSyncPeriod};
  }

  perfdata::Payload auxtrace_info(bool /*per_cpu*/) const override {
    const std::vector<uint64_t> registers = {
        0x28000ea1,  // TRCIDR0: 64-bit timestamps, a return stack, cycle counts
        0x4100f443,  // TRCIDR1: ETMv4.4
        0x488,       // TRCIDR2: 64-bit addresses, 32-bit context IDs
        0,           // TRCIDR8: no speculation
        0xcc,        // TRCAUTHSTATUS
        1};  // Timestamps are virtual. perf 6.1 skips this; later ones need it to convert them.
    perfdata::CoreSightSetup info{.pmu_type = kEtmPmuType,
                                  .options = {.cycle_counts = etm_.cycle_counts,
                                              .context_id = etm_.context_ids,
                                              .timestamps = etm_.timestamps,
                                              .return_stack = etm_.return_stack},
                                  .snapshots = snapshots_};
    for (size_t index = 0; index < cpus_.size(); ++index) {
      info.units.push_back(
          {perfdata::CoreSightUnit::Kind::kEtm4, cpus_[index], etm_.trace_ids[index], registers});
    }
    return perfdata::auxtrace_info(info);
  }

  std::unique_ptr<Encoder> make_encoder() const override {
    return make_etm_encoder(etm_, shared_sink_ ? shared_sink_ : std::make_shared<Sink>());
  }

 private:
  std::string event_;
  uint64_t config_;
  bool snapshots_;
  std::vector<uint32_t> cpus_;
  EtmSettings etm_;
  std::shared_ptr<Sink> shared_sink_;
};

}  // namespace

std::unique_ptr<Protocol> make_coresight(std::string_view event, const FileSettings& settings) {
  return std::make_unique<CoreSight>(event, settings);
}

}  // namespace branchline::emulate
