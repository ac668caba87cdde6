#include "record/event.h"

#include <linux/hw_breakpoint.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "perfdata/event.h"

namespace branchline::record {

uint64_t Event::term(std::string_view name) const { return pmu ? pmu->field(name).get(attr) : 0; }

void Event::set_default(const std::string& term, uint64_t value) {
  const TermField field = pmu->field(term);
  if (!terms.contains(term) && !terms.contains(std::string(field.word_name()))) {
    field.set(attr, value);
  }
}

bool Event::is_dummy() const {
  return attr.type == PERF_TYPE_SOFTWARE && attr.config == PERF_COUNT_SW_DUMMY;
}

bool Event::runs_on(int32_t cpu) const {
  return cpus.empty() || cpu == -1 || std::ranges::binary_search(cpus, cpu);
}

Event basic_event(uint32_t type, uint64_t config) {
  Event event;
  event.attr.type = type;
  event.attr.size = Attr::kSize;
  event.attr.config = config;
  event.name = perfdata::event_name(event.attr);
  event.name.resize(std::min(event.name.find(':'), event.name.size()));  // without modifiers
  return event;
}

std::vector<Event> named_events(uint32_t type) {
  const uint64_t last = type == PERF_TYPE_HARDWARE ? uint64_t{PERF_COUNT_HW_REF_CPU_CYCLES}
                                                   : uint64_t{PERF_COUNT_SW_DUMMY};
  std::vector<Event> events;
  for (uint64_t config = 0; config <= last; ++config) events.push_back(basic_event(type, config));
  return events;
}

std::optional<Event> find_named_event(std::string_view name) {
  const std::map<std::string_view, std::string_view> aliases = {{"cpu-cycles", "cycles"},
                                                                {"branch-instructions", "branches"},
                                                                {"faults", "page-faults"},
                                                                {"cs", "context-switches"},
                                                                {"migrations", "cpu-migrations"}};
  if (aliases.contains(name)) name = aliases.at(name);
  for (const uint32_t type : {PERF_TYPE_HARDWARE, PERF_TYPE_SOFTWARE}) {
    for (Event& event : named_events(type)) {
      if (event.name == name) return std::move(event);
    }
  }
  for (uint64_t cache = 0; cache < PERF_COUNT_HW_CACHE_MAX; ++cache) {
    for (const uint64_t access : {0x0, 0x100, 0x200, 0x10000, 0x10100, 0x10200}) {
      Event event = basic_event(PERF_TYPE_HW_CACHE, cache | access);
      if (event.name == name) return event;
    }
  }
  if (!name.starts_with('r')) return std::nullopt;
  const auto raw = parse_unsigned(name.substr(1), 16);
  return raw ? std::optional(basic_event(PERF_TYPE_RAW, *raw)) : std::nullopt;
}

Event dummy_event() {
  Event event = basic_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
  event.attr.exclude_kernel = event.attr.exclude_hv = event.attr.exclude_guest = 1;
  event.attr.sample_period = 1;
  event.name = "dummy:u";
  event.helper = true;
  return event;
}

Attr code_breakpoint(uint64_t address) {
  Attr attr = basic_event(PERF_TYPE_BREAKPOINT, 0).attr;
  attr.sample_period = 1;
  attr.bp_type = HW_BREAKPOINT_X;
  attr.bp_addr = address;
#if defined(__aarch64__)
  attr.bp_len = HW_BREAKPOINT_LEN_4;
#else
  attr.bp_len = sizeof(long);
#endif
  return attr;
}

}  // namespace branchline::record
