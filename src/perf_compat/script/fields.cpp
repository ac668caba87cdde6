#include "perf_compat/script/fields.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "perf_compat/samples/trace_events.h"

namespace branchline::perf_compat::script {
namespace {

using enum Field;

struct FieldName {
  std::string_view name;
  Field field;
  uint64_t needs = 0;           // any of these PERF_SAMPLE_* bits
  bool trace_may_give = false;  // so it may be asked for even if the recorded event lacks it
};

constexpr FieldName kFieldNames[] = {
    {"comm", kComm},
    {"tid", kTid, PERF_SAMPLE_TID},
    {"pid", kPid, PERF_SAMPLE_TID},
    {"time", kTime, PERF_SAMPLE_TIME},
    {"cpu", kCpu, PERF_SAMPLE_CPU, true},
    {"event", kEvent},
    {"trace", kTrace},
    {"ip", kIp, PERF_SAMPLE_IP},
    {"sym", kSym},
    {"dso", kDso},
    {"addr", kAddr, PERF_SAMPLE_ADDR, true},
    {"symoff", kSymOffset},
    {"srcline", kSourceLine},
    {"period", kPeriod},
    {"iregs", kInterruptRegisters, PERF_SAMPLE_REGS_INTR, true},
    {"uregs", kUserRegisters, PERF_SAMPLE_REGS_USER},
    {"brstack", kBranchStack},
    {"brstacksym", kBranchStackSymbols},
    {"brstackoff", kBranchStackOffsets},
    {"brstackinsn", kBranchCode},
    {"srccode", kSourceCode},
    {"data_src", kDataSource, PERF_SAMPLE_DATA_SRC, true},
    {"weight", kWeight, PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT, true},
    {"bpf-output", kBpfOutput},
    {"callindent", kCallIndent},
    {"insn", kInsn},
    {"insnlen", kInsnLength},
    {"disasm", kDisassembly},
    {"synth", kSynth},
    {"phys_addr", kPhysAddr, PERF_SAMPLE_PHYS_ADDR, true},
    {"misc", kMisc},
    {"ipc", kIpc},
    {"data_page_size", kDataPageSize, PERF_SAMPLE_DATA_PAGE_SIZE},
    {"code_page_size", kCodePageSize, PERF_SAMPLE_CODE_PAGE_SIZE},
    {"ins_lat", kInstructionLatency, PERF_SAMPLE_WEIGHT_STRUCT},
    {"machine_pid", kGuest},
    {"vcpu", kGuest},
};

// The first six are the kernel's own types.
constexpr size_t kSynthesized = 6;
constexpr size_t kOther = 7;
constexpr std::string_view kTypeNames[] = {"hw", "sw", "trace", "cache", "raw", "break", "synth"};

size_t type_of(const perfdata::Event& event) {
  if (event.attr.type == samples::kSynthesizedType) return kSynthesized;
  return event.attr.type < kSynthesized ? event.attr.type : kOther;
}

bool is_software(const perfdata::Event& event, std::initializer_list<uint64_t> configs) {
  return event.attr.type == PERF_TYPE_SOFTWARE &&
         std::find(configs.begin(), configs.end(), event.attr.config) != configs.end();
}

bool has_all_branches(const perfdata::Event* event) {
  const uint64_t kinds = event->attr.branch_sample_type & ~uint64_t{PERF_SAMPLE_BRANCH_PLM_ALL};
  return event->has(PERF_SAMPLE_BRANCH_STACK) &&
         ((kinds & PERF_SAMPLE_BRANCH_ANY) != 0 ||
          (kinds & ~uint64_t{PERF_SAMPLE_BRANCH_HW_INDEX}) == 0);
}

Field field_named(std::string_view name) {
  std::string known = "flags";
  for (const FieldName& entry : kFieldNames) {
    if (entry.name == name) return entry.field;
    append(known, ", {}", entry.name);
  }
  throw UsageError("no field '{}'; there are {}", name, known);
}

}  // namespace

FieldChoice::FieldChoice() {
  for (size_t type = 0; type < kTypes; ++type) {
    FieldSet& fields = types_[type].fields;
    fields = {kComm, kTid, kCpu, kTime, kEvent};
    fields.add(type == PERF_TYPE_TRACEPOINT ? FieldSet{kTrace}
                                            : FieldSet{kIp, kSym, kSymOffset, kDso,
                                                       type == kSynthesized ? kSynth : kPeriod});
  }
  types_[PERF_TYPE_SOFTWARE].fields.add({kBpfOutput});
  types_[PERF_TYPE_RAW].fields.add(
      {kAddr, kDataSource, kWeight, kPhysAddr, kDataPageSize, kCodePageSize, kInstructionLatency});
}

void FieldChoice::apply(std::string_view text) {
  std::span<TypeChoice> types = types_;
  if (const size_t colon = text.find(':'); colon != std::string_view::npos) {
    const auto* name =
        std::find(std::begin(kTypeNames), std::end(kTypeNames), text.substr(0, colon));
    if (name == std::end(kTypeNames)) throw UsageError("no event type '{}'", text.substr(0, colon));
    types = types.subspan(name - kTypeNames, 1);
    text.remove_prefix(colon + 1);
  } else if (trim(text).empty()) {
    throw UsageError("the list is empty");
  }
  const auto names = split(text, ',');
  const auto is_change = [](std::string_view name) { return name[0] == '+' || name[0] == '-'; };
  const bool changes = std::any_of(names.begin(), names.end(), is_change);
  if (changes && !std::all_of(names.begin(), names.end(), is_change)) {
    throw UsageError("either every field has a + or a -, or none has");
  }
  if (!changes) {
    for (TypeChoice& type : types) type = {.chosen = true};
  }
  for (std::string_view name : names) {
    const bool on = name[0] != '-';
    if (changes) name.remove_prefix(1);
    if (name == "flags") {
      flags_ = on;
      continue;
    }
    const Field field = field_named(name);
    for (TypeChoice& type : types) {
      type.fields.set(field, on);
      type.asked.set(field, on);
      type.refused.set(field, !on);
      type.chosen = true;
    }
  }
}

void FieldChoice::disassemble() {
  for (TypeChoice& type : types_) {
    if (type.fields.has(kInsn)) type.fields.set(kDisassembly, true);
    type.fields.set(kInsn, false);
    type.fields.set(kBranchCodeAsText, type.fields.has(kBranchCode));
  }
}

bool FieldChoice::any_has(Field field) const {
  return std::any_of(types_.begin(), types_.end(),
                     [field](const TypeChoice& type) { return type.fields.has(field); });
}

void FieldChoice::drop_unrecorded(TypeChoice& choice, const perfdata::Event& event,
                                  bool has_trace) {
  for (const FieldName& entry : kFieldNames) {
    if (entry.needs == 0 || event.has(entry.needs) || !choice.fields.has(entry.field)) continue;
    if (!choice.asked.has(entry.field)) {
      choice.fields.set(entry.field, false);
    } else if (!has_trace || !entry.trace_may_give) {
      if (entry.field == Field::kAddr) {  // perf2bolt goes on only if it sees these words
        throw Error(
            "Samples for '{}' event do not have ADDR attribute set. Cannot print 'addr' field.",
            event.name);
      }
      throw Error("samples of '{}' have no '{}' to print", event.name, entry.name);
    }
  }
}

std::vector<Layout> FieldChoice::layouts(const Events& events) const {
  auto types = types_;
  std::array<bool, kTypes> seen{};
  size_t name_width = 0;
  if (any_has(kBranchCode) && std::ranges::none_of(events.all, has_all_branches)) {
    throw Error("'brstackinsn' needs every branch: record with -b, or give --itrace=il");
  }
  bool callchains = events.known_at_start == 0;
  for (const perfdata::Event* event : events.all) {
    callchains = callchains || event->has(PERF_SAMPLE_CALLCHAIN);
    name_width = std::max(name_width, event->name.size());
  }
  callchains = callchains && !events.hide_callchains;

  // The first event of each type decides for all of that type.
  bool any_stacks = false;
  for (const perfdata::Event* event : events.all) {
    const size_t type = type_of(*event);
    const bool late = event->index >= events.known_at_start;
    TypeChoice& choice = types[type];
    any_stacks = any_stacks || event->has(PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_BRANCH_STACK);
    if (callchains && !late && type == PERF_TYPE_TRACEPOINT && !choice.chosen &&
        event->has(PERF_SAMPLE_CALLCHAIN)) {
      choice.fields.add({kIp, kSym, kSymOffset, kDso});
    }
    if (is_software(*event, {PERF_COUNT_SW_DUMMY}) || (late && type == kOther)) continue;
    if (std::exchange(seen[type], true)) continue;
    drop_unrecorded(choice, *event, events.has_trace);
    if (late && callchains && any_stacks) {
      for (const Field field : {kIp, kSym}) {
        if (!choice.refused.has(field)) choice.fields.set(field, true);
      }
    }
  }

  std::vector<Layout> layouts;
  for (const perfdata::Event* event : events.all) {
    const TypeChoice& choice = types[type_of(*event)];
    Layout& layout = layouts.emplace_back(Layout{choice.fields, "", flags_, event->is_branch()});
    append_right(layout.name, printable(event->name), name_width);
    layout.addr_is_code = layout.is_branch || event->has_code_address();
    layout.shows_callchain = callchains && layout.has(kIp) && event->has(PERF_SAMPLE_CALLCHAIN);
    if (layout.is_branch && !choice.chosen && event->has(PERF_SAMPLE_ADDR))
      layout.fields.add({kAddr});
    if (layout.fields.empty()) continue;
    // These apply to one kind of event each. kGuest keeps a line that has nothing else.
    layout.fields.add({kGuest});
    if (event->attr.type != PERF_TYPE_TRACEPOINT) layout.fields.set(kTrace, false);
    if (event->attr.type != samples::kSynthesizedType) layout.fields.set(kSynth, false);
    if (!is_software(*event, {PERF_COUNT_SW_BPF_OUTPUT})) layout.fields.set(kBpfOutput, false);
  }
  return layouts;
}

}  // namespace branchline::perf_compat::script
