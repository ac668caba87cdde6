#include "record/sampling.h"

#include <algorithm>
#include <span>

#include "base/text.h"
#include "record/host.h"

namespace branchline::record {
namespace {

constexpr uint64_t kDefaultFrequency = 4000;

#if defined(__x86_64__)
constexpr uint64_t kWeight = PERF_SAMPLE_WEIGHT_STRUCT;
#else
constexpr uint64_t kWeight = PERF_SAMPLE_WEIGHT;
#endif

void set_period(Event& event, const Settings& settings, Warnings& warnings) {
  Attr& attr = event.attr;
  if (event.has_own_rate()) {
    attr.sample_type &= ~uint64_t{PERF_SAMPLE_PERIOD};
  } else if (attr.sample_period == 0 || settings.frequency != 0 || settings.period != 0) {
    attr.freq = settings.period == 0;
    attr.sample_period = settings.period != 0      ? settings.period
                         : settings.frequency != 0 ? settings.frequency
                                                   : kDefaultFrequency;
  }
  if (!attr.freq) return;
  attr.sample_type |= PERF_SAMPLE_PERIOD;
  const uint64_t most = perf_setting("max_sample_rate");
  if (most != 0 && attr.sample_freq > most) {
    warnings.add(
        fmt::format("sampling at {} Hz, not {}: kernel.perf_event_max_sample_rate allows no more",
                    most, attr.sample_freq));
    attr.sample_freq = most;
  }
}

void set_levels(Event& event, Settings::Levels levels) {
  if (levels == Settings::Levels::kAsGiven) return;
  event.attr.exclude_kernel = levels == Settings::Levels::kUser;
  event.attr.exclude_user = levels == Settings::Levels::kKernel;
  event.levels_given = true;
}

void set_fields(Attr& attr, const Plan& plan) {
  const Settings& settings = plan.settings;
  attr.sample_id_all = 1;
  attr.use_clockid = settings.clock.has_value();
  attr.clockid = settings.clock.value_or(0);
  attr.inherit =
      plan.per_cpu() && !settings.is_cpu_wide() && !settings.no_inherit && settings.threads.empty();
  attr.write_backward = settings.overwrite;
  attr.read_format = PERF_FORMAT_ID | PERF_FORMAT_LOST;
  attr.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_TID;
  if (plan.per_cpu() || settings.timestamps) attr.sample_type |= PERF_SAMPLE_TIME;
  if (settings.is_cpu_wide() || settings.sample_cpu) attr.sample_type |= PERF_SAMPLE_CPU;
  if (settings.data_addresses) attr.sample_type |= PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC;
  if (settings.physical_addresses) attr.sample_type |= PERF_SAMPLE_PHYS_ADDR;
  if (settings.weights) attr.sample_type |= kWeight;
  if (attr.aux_sample_size != 0) attr.sample_type |= PERF_SAMPLE_AUX;
}

void set_stacks(Event& event, const Settings& settings, Warnings& warnings) {
  Attr& attr = event.attr;
  attr.branch_sample_type = settings.branch_filter;
  if (settings.call_chains) {
    attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
#if defined(__aarch64__)
    // A leaf function's caller is only in the link register.
    constexpr int kLinkRegister = 30;
    attr.sample_type |= PERF_SAMPLE_REGS_USER;
    attr.sample_regs_user = uint64_t{1} << kLinkRegister;
#endif
  }
  if (settings.lbr_call_chains && (settings.branch_filter != 0 || attr.exclude_user)) {
    warnings.add(
        fmt::format("call chains come from frame pointers, as the last branches {}",
                    attr.exclude_user ? "give only those of user space" : "are taken by -b or -j"));
  } else if (settings.lbr_call_chains) {
    attr.branch_sample_type = PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_CALL_STACK |
                              PERF_SAMPLE_BRANCH_NO_CYCLES | PERF_SAMPLE_BRANCH_NO_FLAGS |
                              PERF_SAMPLE_BRANCH_HW_INDEX;
  }
  if (attr.branch_sample_type != 0 && !event.is_dummy()) {
    attr.sample_type |= PERF_SAMPLE_BRANCH_STACK;
  }
}

// With the modifier S one event samples, and its samples hold the counts of the others.
void set_counting(std::span<Event> group) {
  if (group.size() < 2) return;
  const auto reads = [](const Event& one) {
    return (one.attr.sample_type & PERF_SAMPLE_READ) != 0;
  };
  for (Event& event : group) {
    if (reads(event)) event.attr.read_format |= PERF_FORMAT_GROUP;
  }
  if (!reads(group[0])) return;
  const Event& sampler = group[group[0].traces ? 1 : 0];
  const uint64_t fields = group[0].attr.sample_type | sampler.attr.sample_type;
  for (Event& event : group) {
    if (&event == &sampler) continue;
    if (!event.has_own_rate()) event.attr.sample_period = event.attr.freq = 0;
    event.attr.sample_type = fields;
  }
}

// IDENTIFIER has a fixed place in each record, so a reader finds it before it knows the layout.
void set_identifiers(Plan& plan) {
  const bool differ = std::ranges::any_of(plan.events, [&](const Event& event) {
    return event.attr.sample_type != plan.events[0].attr.sample_type;
  });
  const bool fixed_place = differ || plan.hardware != nullptr || plan.settings.sample_identifier;
  for (Event& event : plan.events) {
    auto& fields = event.attr.sample_type;
    if (fixed_place) {
      fields = (fields & ~uint64_t{PERF_SAMPLE_ID}) | PERF_SAMPLE_IDENTIFIER;
    } else if (plan.events.size() > 1) {
      fields |= PERF_SAMPLE_ID;
    }
  }
}

}  // namespace

void configure_sampling(Plan& plan, Warnings& warnings) {
  for (Event& event : plan.events) {
    set_period(event, plan.settings, warnings);
    set_levels(event, plan.settings.levels);
    set_fields(event.attr, plan);
    if (!event.traces && !event.helper) set_stacks(event, plan.settings, warnings);
  }
  for (size_t first = 0; first < plan.events.size(); first += plan.group_at(first).size()) {
    set_counting(plan.group_at(first));
  }
  set_identifiers(plan);
}

}  // namespace branchline::record
