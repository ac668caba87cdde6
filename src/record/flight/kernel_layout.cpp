#include "record/flight/kernel_layout.h"

#include <utility>
#include <vector>

#include "base/error.h"
#include "record/hardware.h"
#include "record/host.h"

namespace branchline::record {

TraceLog::Layout layout_for(const Plan& plan, const EventSet& events) {
  // A multiple of CoreSight's frames, and of the records of BTS and SPE.
  constexpr uint64_t kWholeRecords = 192;
  constexpr uint64_t kCoreSightSyncDistance = 64 << 10;  // where several CPUs share a sink
  const bool is_pt = plan.hardware == &kIntelPt;
  const Event& trace = plan.trace();
  if (plan.settings.times_calls() && (is_pt ? trace.term("tsc") : trace.term("timestamp")) == 0) {
    throw UsageError("--trigger-slower needs a trace with times");
  }

  const uint64_t ring = plan.rings.aux * page_size();
  const uint64_t asked = plan.settings.snapshots->size;
  // A log has room for twice its size in records.
  const uint64_t size = plan.hardware != nullptr ? ring : plan.rings.data * page_size() / 2;
  TraceLog::Layout layout{
      .per_cpu = plan.per_cpu(),
      .size = asked != 0 ? asked : size,
      .sync_distance = is_pt ? uint64_t{4096} << trace.term("psb_period") : kCoreSightSyncDistance,
      .overwritten_size = plan.aux_mode == AuxMode::kSnapshots ? ring : 0,
      .unit = is_pt ? 1 : kWholeRecords};
  std::vector<std::vector<uint64_t>> ids(plan.events.size());
  for (const EventSet::Instance& instance : events.instances()) {
    ids[instance.event].push_back(instance.id);
  }
  for (size_t index = 0; index < ids.size(); ++index) {
    layout.events.add({plan.events[index].attr, std::move(ids[index])});
  }
  return layout;
}

}  // namespace branchline::record
