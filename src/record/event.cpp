#include "record/event.h"

#include <linux/hw_breakpoint.h>

#include <algorithm>
#include <cstddef>
#include <map>

#include "base/bytes.h"
#include "base/error.h"
#include "base/text.h"
#include "perfdata/event.h"

namespace branchline::record {
namespace {

constexpr auto kEnd = std::string_view::npos;
constexpr size_t kAuxActionOffset = offsetof(perf_event_attr, aux_sample_size) + sizeof(uint32_t);

Event basic_event(uint32_t type, uint64_t config) {
  Event event;
  event.attr.type = type;
  event.attr.size = PERF_ATTR_SIZE_VER7;
  event.attr.config = config;
  event.attr.exclude_guest = 1;
  event.name = perfdata::event_name(event.attr);
  return event;
}

uint64_t term_value(std::string_view term, std::string_view text, uint64_t least, uint64_t most) {
  const auto value = parse_unsigned(text);
  if (value && *value >= least && *value <= most) return *value;
  throw UsageError("'{}={}': {} takes a number from {} to {}", term, text, term, least, most);
}

void set_aux_action(perf_event_attr& attr, std::string_view word) {
  const std::map<std::string_view, AuxAction> actions = {{"start-paused", AuxAction::kStartPaused},
                                                         {"pause", AuxAction::kPause},
                                                         {"resume", AuxAction::kResume}};
  const auto found = actions.find(word);
  if (found == actions.end()) {
    throw UsageError("aux-action is start-paused, pause or resume, not '{}'", word);
  }
  std::memcpy(reinterpret_cast<uint8_t*>(&attr) + kAuxActionOffset, &found->second,
              sizeof found->second);
}

// The terms that any event takes.
bool apply_common_term(Event& event, std::string_view term, std::string_view value) {
  if (term == "period" || term == "freq") {
    event.attr.sample_period = term_value(term, value, 1, INT64_MAX);
    event.attr.freq = term == "freq";
  } else if (term == "aux-sample-size") {
    event.attr.aux_sample_size = term_value(term, value, 0, UINT16_MAX);
  } else if (term == "aux-output") {
    event.attr.aux_output = term_value(term, value, 0, 1);
  } else if (term == "aux-action") {
    set_aux_action(event.attr, value);
  } else if (term == "name") {
    event.name = value;
  } else {
    return false;
  }
  return true;
}

void apply_terms(Event& event, std::string_view list, bool may_name_event) {
  for (const std::string_view text : split(list, ',')) {
    const size_t equals = text.find('=');
    const std::string term(trim(text.substr(0, equals)));
    const std::string_view value = equals == kEnd ? "1" : trim(text.substr(equals + 1));
    event.terms.insert(term);
    if (apply_common_term(event, term, value)) continue;
    if (!event.pmu) throw UsageError("unknown term '{}' in '{}'", term, event.name);

    if (term.starts_with('@')) {
      event.sink = term.substr(1);
    } else if (const TermField field = event.pmu->field(term); field.mask != 0) {
      field.set(event.attr, term_value(term, value, 0, field.most()));
    } else if (const auto named = event.pmu->text("events/" + term);
               may_name_event && !named.empty()) {
      apply_terms(event, named, false);
    } else {
      std::string known;
      for (const std::string& name : event.pmu->list("format")) known += name + ", ";
      throw UsageError("unknown term '{}': {} has {}period and freq", term, event.pmu->name(),
                       known);
    }
  }
}

void apply_modifiers(Event& event, std::string_view letters) {
  if (letters.empty()) return;
  if (const size_t wrong = letters.find_first_not_of("ukhGHIpDe"); wrong != kEnd) {
    throw UsageError("unknown modifier '{}' in '{}'", letters[wrong], event.name);
  }
  const auto has = [&](const char* any) { return letters.find_first_of(any) != kEnd; };
  perf_event_attr& attr = event.attr;
  event.levels_given = has("ukh");
  attr.exclude_user = has("ukh") && !has("u");
  attr.exclude_kernel = has("ukh") && !has("k");
  attr.exclude_hv = has("ukh") && !has("h");
  attr.exclude_host = has("G") && !has("H");
  attr.exclude_guest = has("GH") ? !has("G") : has("up");
  attr.exclude_idle = has("I");
  attr.pinned = has("D");
  attr.exclusive = has("e");
  const auto precision = std::count(letters.begin(), letters.end(), 'p');
  if (precision > 3) throw UsageError("'{}': at most three of the modifier p", event.name);
  attr.precise_ip = precision;
}

std::optional<Event> find_named(std::string_view name) {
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

// Takes "ADDRESS[/LENGTH][:ACCESS]" off the front of `rest`.
Event take_breakpoint(std::string_view& rest) {
  const auto take = [&](std::string_view start, const char* letters) -> std::string_view {
    if (!rest.starts_with(start)) return {};
    const std::string_view tail = rest.substr(start.size());
    const std::string_view taken = tail.substr(0, tail.find_first_not_of(letters));
    if (!taken.empty()) rest = tail.substr(taken.size());
    return taken;
  };
  const uint64_t address = term_value("mem", take(":", "0123456789abcdefABCDEFx"), 0, UINT64_MAX);
  const std::string_view length = take("/", "0123456789");
  const std::string_view access = take(":", "rwx");

  Event event = basic_event(PERF_TYPE_BREAKPOINT, 0);
  event.attr = code_breakpoint(address);
  if (access.find('x') != kEnd && access != "x") {
    throw UsageError("a breakpoint is for execution or for data, not '{}'", access);
  }
  if (access != "x") {
    event.attr.bp_len = HW_BREAKPOINT_LEN_4;
    event.attr.bp_type = access == "r"   ? HW_BREAKPOINT_R
                         : access == "w" ? HW_BREAKPOINT_W
                                         : HW_BREAKPOINT_RW;
  }
  if (!length.empty()) event.attr.bp_len = term_value("length", length, 1, HW_BREAKPOINT_LEN_8);
  return event;
}

// NAME[:MODIFIERS] or NAME/TERMS/[MODIFIERS], where NAME is an event's or a PMU's.
Event parse_event(std::string_view text, std::string_view group_modifiers) {
  const std::string_view name = text.substr(0, text.find_first_of(":/"));
  std::string_view rest = text.substr(name.size());
  Event event;
  if (name == "mem") {
    event = take_breakpoint(rest);
  } else if (auto named = find_named(name)) {
    event = std::move(*named);
  } else if (auto pmu = Pmu::find(name)) {
    event = basic_event(pmu->type(), 0);
    event.pmu = std::move(pmu);
  } else if (rest.starts_with('/')) {
    throw Error("this machine has no PMU named {} (see 'branchline list')", name);
  } else {
    throw UsageError("unknown event '{}'{}", text,
                     rest.size() > 4 ? ": tracepoints are not supported" : "");
  }
  event.name = text;
  if (rest.starts_with('/')) {
    const size_t end = rest.find('/', 1);
    if (end == kEnd) throw UsageError("'{}' lacks the / that ends its terms", text);
    apply_terms(event, rest.substr(1, end - 1), true);
    rest.remove_prefix(end + 1);
  }
  if (rest.starts_with(':')) rest.remove_prefix(1);
  apply_modifiers(event, fmt::format("{}{}", rest, group_modifiers));
  return event;
}

// Splits at the commas that stand outside /TERMS/ and {GROUPS}.
std::vector<std::string_view> split_events(std::string_view list) {
  std::vector<std::string_view> events;
  bool in_terms = false;
  bool in_group = false;
  size_t start = 0;
  for (size_t at = 0; at <= list.size(); ++at) {
    if (at == list.size() || (list[at] == ',' && !in_terms && !in_group)) {
      events.push_back(trim(list.substr(start, at - start)));
      start = at + 1;
    } else if (list[at] == '{' || list[at] == '}') {
      in_group = list[at] == '{';
    } else if (list[at] == '/' && !in_group) {
      const bool gives_length = at + 1 < list.size() && std::isdigit(uint8_t(list[at + 1])) != 0;
      in_terms = !in_terms && !gives_length;
    }
  }
  return events;
}

}  // namespace

void Event::set_default(const std::string& term, uint64_t value) {
  const bool whole_config_given = terms.contains("config");
  if (!terms.contains(term) && !whole_config_given) pmu->field(term).set(attr, value);
}

AuxAction aux_action(const perf_event_attr& attr) {
  return load<AuxAction>(reinterpret_cast<const uint8_t*>(&attr) + kAuxActionOffset);
}

std::vector<Event> parse_events(const std::vector<EventRequest>& requests) {
  std::vector<Event> events;
  size_t group = 0;
  for (const EventRequest& request : requests) {
    for (std::string_view item : split_events(request.text)) {
      std::string_view modifiers;
      if (item.starts_with('{')) {
        const size_t end = item.find('}');
        if (end == kEnd) throw UsageError("'{}' lacks the }} that ends its group", item);
        modifiers = item.substr(end + 1);
        if (modifiers.starts_with(':')) modifiers.remove_prefix(1);
        item = item.substr(1, end - 1);
      }
      for (const std::string_view member : split_events(item)) {
        events.push_back(parse_event(member, modifiers));
        events.back().group = group;
        events.back().filter = request.filter;
      }
      ++group;
    }
  }
  return events;
}

std::vector<Event> named_events(uint32_t type) {
  const uint64_t last = type == PERF_TYPE_HARDWARE ? uint64_t{PERF_COUNT_HW_REF_CPU_CYCLES}
                                                   : uint64_t{PERF_COUNT_SW_DUMMY};
  std::vector<Event> events;
  for (uint64_t config = 0; config <= last; ++config) events.push_back(basic_event(type, config));
  return events;
}

Event dummy_event(bool user_only) {
  Event event = basic_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
  event.attr.exclude_kernel = event.attr.exclude_hv = event.attr.exclude_guest = user_only;
  event.attr.sample_period = 1;
  event.name = perfdata::event_name(event.attr);
  if (user_only) event.name = "dummy:u";
  event.helper = true;
  return event;
}

perf_event_attr code_breakpoint(uint64_t address) {
  perf_event_attr attr = basic_event(PERF_TYPE_BREAKPOINT, 0).attr;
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
