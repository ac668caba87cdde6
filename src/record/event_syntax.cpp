#include "record/event_syntax.h"

#include <fmt/ranges.h>
#include <linux/hw_breakpoint.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "record/hybrid.h"
#include "record/tracepoints.h"

namespace branchline::record {
namespace {

constexpr auto kEnd = std::string_view::npos;
constexpr const char* kModifiers = "ukhGHIpPDeSW";

uint64_t term_value(std::string_view term, std::string_view text, uint64_t least, uint64_t most) {
  const auto value = parse_unsigned(text);
  if (value && *value >= least && *value <= most) return *value;
  throw UsageError("'{}={}': {} takes a number from {} to {}", term, text, term, least, most);
}

AuxAction parse_aux_action(std::string_view word) {
  const std::map<std::string_view, AuxAction> actions = {{"start-paused", AuxAction::kStartPaused},
                                                         {"pause", AuxAction::kPause},
                                                         {"resume", AuxAction::kResume}};
  if (const auto found = actions.find(word); found != actions.end()) return found->second;
  throw UsageError("aux-action is start-paused, pause or resume, not '{}'", word);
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
    set_aux_action(event.attr, parse_aux_action(value));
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
    } else if (const auto general = find_named_event(term);
               general && event.pmu->is_core() && counts_in_core(*general)) {
      move_to_core(event, general->attr, *event.pmu);
    } else {
      std::string known;
      for (const std::string& name : event.pmu->list("format")) known += name + ", ";
      throw UsageError("unknown term '{}': {} has {}period and freq", term, event.pmu->name(),
                       known);
    }
  }
}

void apply_modifiers(Event& event, std::string_view letters) {
  if (const size_t wrong = letters.find_first_not_of(kModifiers); wrong != kEnd) {
    throw UsageError("unknown modifier '{}' in '{}'", letters[wrong], event.name);
  }
  const auto has = [&](const char* any) { return letters.find_first_of(any) != kEnd; };
  Attr& attr = event.attr;
  event.levels_given = has("ukh");
  event.guests_given = has("GH");
  event.most_precise = has("P");
  event.weak = has("W");
  attr.exclude_user = has("ukh") && !has("u");
  attr.exclude_kernel = has("ukh") && !has("k");
  attr.exclude_hv = has("ukh") && !has("h");
  attr.exclude_host = has("GH") && !has("H");
  attr.exclude_guest = has("GH") && !has("G");
  attr.exclude_idle = has("I");
  attr.pinned = has("D");
  attr.exclusive = has("e");
  if (has("S")) attr.sample_type |= PERF_SAMPLE_READ | PERF_SAMPLE_ID;
  const auto precision = std::count(letters.begin(), letters.end(), 'p');
  if (precision > kMostPrecise) {
    throw UsageError("'{}': at most three of the modifier p", event.name);
  }
  attr.precise_ip = event.most_precise ? kMostPrecise : precision;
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

Event event_of(const Pmu& pmu) {
  Event event = basic_event(pmu.type(), 0);
  event.pmu = pmu;
  event.cpus = pmu.cpus();
  return event;
}

// The events that a name stands for. Takes what belongs to the name off the front of `rest`.
std::vector<Event> find_events(std::string_view name, std::string_view& rest) {
  if (name == "mem") return {take_breakpoint(rest)};
  if (auto named = find_named_event(name)) return {std::move(*named)};

  // A PMU and a system of tracepoints can have the same name, as power and msr do.
  if (rest.starts_with(':')) {
    const std::string_view word = rest.substr(1, rest.find_first_of(":/", 1) - 1);
    if (word.find_first_not_of(kModifiers) != kEnd) {
      rest.remove_prefix(1 + word.size());
      return find_tracepoints(name, word);
    }
  }
  std::vector<Event> events;
  for (const Pmu& pmu : Pmu::matching(name)) events.push_back(event_of(pmu));
  if (!events.empty() || name.empty()) return events;
  for (const Pmu& pmu : Pmu::all()) {
    if (const std::string terms = pmu.text(fmt::format("events/{}", name)); !terms.empty()) {
      apply_terms(events.emplace_back(event_of(pmu)), terms, false);
    }
  }
  if (events.empty() && rest.starts_with('/')) {
    throw Error("this machine has no PMU named {} (see 'branchline list')", name);
  }
  return events;
}

// NAME[:MODIFIERS] or NAME/TERMS/[MODIFIERS], where NAME is an event's, a PMU's or SYSTEM:NAME.
std::vector<Event> parse_event(std::string_view text, std::string_view group_modifiers) {
  const std::string_view name = text.substr(0, text.find_first_of(":/"));
  std::string_view rest = text.substr(name.size());
  std::vector<Event> events = find_events(name, rest);
  if (events.empty()) throw UsageError("unknown event '{}'", text);

  const std::string_view ending = rest;
  std::string_view terms;
  if (rest.starts_with('/')) {
    const size_t end = rest.find('/', 1);
    if (end == kEnd) throw UsageError("'{}' lacks the / that ends its terms", text);
    terms = rest.substr(1, end - 1);
    rest.remove_prefix(end + 1);
  }
  if (rest.starts_with(':')) rest.remove_prefix(1);
  if (rest.find('W') != kEnd) throw UsageError("'{}': the modifier W is for a {{GROUP}}", text);

  for (Event& event : events) {
    if (!event.tracepoint.empty()) {
      event.name += ending;
    } else if (events.size() == 1) {
      event.name = text;
    } else if (event.pmu->name().starts_with(name)) {
      event.name = event.pmu->name() + std::string(ending);
    } else {
      event.name = fmt::format("{}/{}/{}", event.pmu->name(), name, rest);
    }
    apply_terms(event, terms, true);
    apply_modifiers(event, fmt::format("{}{}", rest, group_modifiers));
  }
  return events.size() == 1 ? on_each_kind_of_core(events[0], name, rest) : events;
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

// Several filters of a tracepoint must all hold, and those of a trace add up.
std::string join_filters(const Event& event, const std::vector<std::string>& filters) {
  if (event.tracepoint.empty() || filters.size() < 2) {
    return fmt::format("{}", fmt::join(filters, ","));
  }
  return fmt::format("({})", fmt::join(filters, ") && ("));
}

}  // namespace

std::vector<Event> parse_events(const std::vector<EventRequest>& requests) {
  std::vector<Event> events;
  size_t position = 0;
  for (const EventRequest& request : requests) {
    for (std::string_view item : split_events(request.text)) {
      const bool is_group = item.starts_with('{');
      std::string_view modifiers;
      if (is_group) {
        const size_t end = item.find('}');
        if (end == kEnd) throw UsageError("'{}' lacks the }} that ends its group", item);
        modifiers = item.substr(end + 1);
        if (modifiers.starts_with(':')) modifiers.remove_prefix(1);
        item = item.substr(1, end - 1);
      }
      std::vector<Event> members;
      for (const std::string_view member : split_events(item)) {
        ++position;
        for (Event& event : parse_event(member, modifiers)) {
          event.position = position;
          event.filter = join_filters(event, request.filters);
          event.group = is_group ? 0 : members.size();
          members.push_back(std::move(event));
        }
      }
      if (is_group) members = split_by_kind_of_core(members);
      const size_t first_group = events.empty() ? 0 : events.back().group + 1;
      for (Event& event : members) {
        event.group += first_group;
        events.push_back(std::move(event));
      }
    }
  }
  return events;
}

}  // namespace branchline::record
