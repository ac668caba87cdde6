#include "record/hardware.h"

#include "base/text.h"

namespace branchline::record {

const TraceHardware* find_hardware(const Pmu& pmu) {
  for (const TraceHardware* hardware : kHardware) {
    if (pmu.name().starts_with(hardware->pmu)) return hardware;
  }
  return nullptr;
}

bool choose_default_trace(Settings& settings) {
  for (const TraceHardware* hardware : kHardware) {
    if (!Pmu::find(hardware->pmu) || !hardware->traces_branches) continue;
    settings.events.front().text = fmt::format("{}//u", hardware->pmu);
    if (hardware->per_thread_only && !settings.is_cpu_wide()) settings.per_thread = true;
    return true;
  }
  return false;
}

}  // namespace branchline::record
