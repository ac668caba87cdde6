#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "base/descriptor.h"
#include "record/opener.h"
#include "record/plan.h"
#include "record/ring.h"

namespace branchline::record {

// A plan's events, open in every place, and the rings that they write to.
class EventSet {
 public:
  // One event in one place.
  struct Instance {
    size_t event;  // in Plan::events
    EventTarget place;
    Descriptor descriptor;
    uint64_t id;
    size_t buffer;
  };

  // All that is open on one CPU shares a ring; without CPUs, all that is open on one thread,
  // but for a second trace event.
  struct Buffer {
    EventTarget place;
    std::unique_ptr<Ring> ring;
  };

  // `threads` is {-1} for whole CPUs. Leaves in `plan` the attrs and ring sizes that the kernel
  // accepted. Throws Error.
  EventSet(Plan& plan, const std::vector<int32_t>& threads, Opener& opener, Warnings& warnings);

  const std::vector<Instance>& instances() const { return instances_; }
  const std::vector<Buffer>& buffers() const { return buffers_; }

  // Switches the named event, or all of the user's if `name` is empty. False if there is none.
  bool set_enabled(bool enabled, std::string_view name = {});
  // For what is not enabled by its attr.
  void enable_helpers();

  // These stop and restart the hardware, unless the user has switched it off.
  void pause_trace();
  void resume_trace(size_t buffer);

  // The records that did not fit in the rings, on kernels that count them.
  uint64_t lost_records() const;

 private:
  using Leaders = std::map<std::pair<int32_t, int32_t>, int>;  // descriptors, by thread and CPU

  std::vector<EventTarget> places_of(const Event& event, const std::vector<int32_t>& threads) const;
  void open_adapting(const std::vector<int32_t>& threads, Opener& opener, Warnings& warnings);
  void open_event(size_t index, const std::vector<int32_t>& threads, Opener& opener,
                  Leaders& leaders);
  void map_rings();
  bool shrink_rings();
  void apply_filters();

  Plan& plan_;
  std::vector<Instance> instances_;
  std::vector<Buffer> buffers_;
  bool trace_wanted_;
};

}  // namespace branchline::record
