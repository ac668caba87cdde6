#include "perfdata/event.h"

#include <linux/hw_breakpoint.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "perfdata/byte_order.h"

namespace branchline::perfdata {
namespace {

std::string hardware_name(uint64_t config) {
  static constexpr std::array kNames = {"cycles",
                                        "instructions",
                                        "cache-references",
                                        "cache-misses",
                                        "branches",
                                        "branch-misses",
                                        "bus-cycles",
                                        "stalled-cycles-frontend",
                                        "stalled-cycles-backend",
                                        "ref-cycles"};
  const uint64_t counter = config & PERF_HW_EVENT_MASK;
  const char* name = counter < kNames.size() ? kNames[counter] : "unknown-hardware";
  return counter == config ? name : fmt::format("cpu/{}/", name);
}

std::string software_name(uint64_t config) {
  static constexpr std::array kNames = {
      "cpu-clock",    "task-clock",   "page-faults",      "context-switches", "cpu-migrations",
      "minor-faults", "major-faults", "alignment-faults", "emulation-faults", "dummy"};
  return config < kNames.size() ? kNames[config] : "unknown-software";
}

std::string cache_name(uint64_t config) {
  struct Cache {
    const char* name;
    std::array<bool, 3> allows;  // loads, stores, prefetches
  };
  static constexpr std::array<Cache, 7> kCaches = {{{"L1-dcache", {true, true, true}},
                                                    {"L1-icache", {true, false, true}},
                                                    {"LLC", {true, true, true}},
                                                    {"dTLB", {true, true, true}},
                                                    {"iTLB", {true, false, false}},
                                                    {"branch", {true, false, false}},
                                                    {"node", {true, true, true}}}};
  static constexpr std::array kAccesses = {"loads", "stores", "prefetches"};
  static constexpr std::array kMisses = {"load-misses", "store-misses", "prefetch-misses"};
  const uint8_t cache = config;
  const uint8_t operation = config >> 8;
  const uint8_t result = config >> 16;
  if (cache >= kCaches.size()) return "unknown-ext-hardware-cache-type";
  if (operation >= kAccesses.size()) return "unknown-ext-hardware-cache-op";
  if (result > 1) return "unknown-ext-hardware-cache-result";
  if (!kCaches[cache].allows[operation]) return "invalid-cache";
  return fmt::format("{}-{}", kCaches[cache].name, (result == 0 ? kAccesses : kMisses)[operation]);
}

std::string breakpoint_name(const perf_event_attr& attr) {
  const auto letter = [&](uint32_t bit, const char* text) {
    return (attr.bp_type & bit) != 0 ? text : "";
  };
  return fmt::format("mem:{:#x}:{}{}{}", attr.bp_addr, letter(HW_BREAKPOINT_R, "r"),
                     letter(HW_BREAKPOINT_W, "w"), letter(HW_BREAKPOINT_X, "x"));
}

std::string modifiers(const perf_event_attr& attr) {
  std::string letters;
  const bool some_levels = attr.exclude_kernel || attr.exclude_user || attr.exclude_hv;
  if (some_levels) {
    if (!attr.exclude_kernel) letters += 'k';
    if (!attr.exclude_user) letters += 'u';
    if (!attr.exclude_hv) letters += 'h';
  }
  letters.append(attr.precise_ip, 'p');
  // An event with none of the above leaves guests out unless told otherwise, and the rest don't.
  const bool plain = !some_levels && attr.precise_ip == 0;
  if (attr.exclude_host || (attr.exclude_guest != 0) != plain) {
    if (!attr.exclude_host) letters += 'H';
    if (!attr.exclude_guest) letters += 'G';
  }
  return letters.empty() ? letters : ":" + letters;
}

}  // namespace

// perf tests one bit of the config where it means the whole value, and so do we.
bool Event::is_branch() const {
  return attr.type == PERF_TYPE_HARDWARE && attr.sample_period == 1 &&
         (attr.config & PERF_COUNT_HW_BRANCH_INSTRUCTIONS) != 0;
}

bool Event::has_code_address() const {
  const bool is_fault =
      attr.type == PERF_TYPE_SOFTWARE &&
      (attr.config == PERF_COUNT_SW_PAGE_FAULTS || attr.config == PERF_COUNT_SW_PAGE_FAULTS_MIN ||
       attr.config == PERF_COUNT_SW_PAGE_FAULTS_MAJ);
  return has(PERF_SAMPLE_ADDR) && (is_branch() || is_fault);
}

perf_event_attr read_attr(Bytes stored, bool swapped) {
  perf_event_attr attr{};
  const std::span bytes(reinterpret_cast<uint8_t*>(&attr), sizeof attr);
  std::copy_n(stored.begin(), std::min(stored.size(), bytes.size()), bytes.begin());
  if (swapped) swap_attr(bytes);
  return attr;
}

std::string event_name(const perf_event_attr& attr) {
  switch (attr.type) {
    case PERF_TYPE_HARDWARE: return hardware_name(attr.config) + modifiers(attr);
    case PERF_TYPE_SOFTWARE: return software_name(attr.config) + modifiers(attr);
    case PERF_TYPE_TRACEPOINT: return "unknown tracepoint";
    case PERF_TYPE_HW_CACHE: return cache_name(attr.config) + modifiers(attr);
    case PERF_TYPE_RAW: return fmt::format("raw {:#x}", attr.config) + modifiers(attr);
    case PERF_TYPE_BREAKPOINT: return breakpoint_name(attr) + modifiers(attr);
    default: return fmt::format("unknown attr type: {}", static_cast<int32_t>(attr.type));
  }
}

}  // namespace branchline::perfdata
