#include "perf_compat/report/settings.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <initializer_list>

#include "base/error.h"
#include "base/text.h"

namespace branchline::perf_compat::report {
namespace {

struct KeyName {
  Key key;
  std::string_view name;
  std::string_view heading;
};

// An abbreviation means the first key that it fits.
constexpr std::array<KeyName, 27> kKeys = {{
    {Key::kPid, "pid", "    Pid:Command"},
    {Key::kComm, "comm", "Command"},
    {Key::kDso, "dso", "Shared Object"},
    {Key::kSymbol, "symbol", "Symbol"},
    {Key::kCpu, "cpu", "CPU"},
    {Key::kSourceLine, "srcline", "Source:Line"},
    {Key::kSourceFile, "srcfile", "Source File"},
    {Key::kPid, "tid", ""},  // perf's "pid" is in truth the thread
    {Key::kLocalWeight, "local_weight", "Local Weight"},
    {Key::kWeight, "weight", "Weight"},
    {Key::kLocalLatency, "local_ins_lat", "Local INSTR Latency"},
    {Key::kLatency, "ins_lat", "INSTR Latency"},
    {Key::kIpc, "", "IPC   [IPC Coverage]"},
    {Key::kDsoFrom, "dso_from", "Source Shared Object"},
    {Key::kDsoTo, "dso_to", "Target Shared Object"},
    {Key::kSymbolFrom, "symbol_from", "Source Symbol"},
    {Key::kSymbolTo, "symbol_to", "Target Symbol"},
    {Key::kMispredict, "mispredict", "Branch Mispredicted"},
    {Key::kCycles, "cycles", "Basic Block Cycles"},
    {Key::kDataSymbol, "symbol_daddr", "Data Symbol"},
    {Key::kDataDso, "dso_daddr", "Data Object"},
    {Key::kLocked, "locked", "Locked"},
    {Key::kTlb, "tlb", "TLB access"},
    {Key::kMemoryLevel, "mem", "Memory access"},
    {Key::kSnoop, "snoop", "Snoop"},
    {Key::kPhysicalAddress, "phys_daddr", "Data Physical Address"},
    {Key::kBlocked, "blocked", "Blocked"},
}};

bool abbreviates(std::string_view word, std::string_view name) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  return std::ranges::equal(word, name.substr(0, word.size()), {}, lower);
}

Key key_named(std::string_view word, const Settings& settings, std::string_view option) {
  for (const KeyName& entry : kKeys) {
    if (!abbreviates(word, entry.name)) continue;
    if (entry.key >= Key::kDsoFrom && !settings.branches) {
      throw UsageError("{}: '{}' needs branch stacks", option, word);
    }
    if (is_about_access(entry.key) && entry.key >= Key::kDataSymbol && !settings.memory) {
      throw UsageError("{}: '{}' needs --mem-mode", option, word);
    }
    return entry.key;
  }
  std::string names;
  for (const KeyName& entry : kKeys) {
    if (!entry.name.empty()) append(names, " {}", entry.name);
  }
  throw UsageError("{}: unknown key '{}'; the keys are{}", option, word, names);
}

Field field_named(std::string_view word, const Settings& settings) {
  if (word == "overhead") return {Figure::kSelf};
  if (word == "overhead_children") return {Figure::kChildren};
  if (word == "sample" || word == "samples") return {Figure::kSamples};
  if (word == "period") return {Figure::kPeriod};
  return {.key = key_named(word, settings, "--fields")};
}

template <typename Choice>
bool choose(std::string_view word, Choice& target,
            std::initializer_list<std::pair<std::string_view, Choice>> choices) {
  for (const auto& [name, choice] : choices) {
    if (!abbreviates(word, name)) continue;
    target = choice;
    return true;
  }
  return false;
}

}  // namespace

std::string_view heading_of(Key key) {
  return std::ranges::find(kKeys, key, &KeyName::key)->heading;
}

double parse_percent(std::string_view text) {
  const std::string_view digits =
      trim(text.ends_with('%') ? text.substr(0, text.size() - 1) : text);
  double value = 0;
  const auto [stop, error] = std::from_chars(digits.begin(), digits.end(), value);
  const bool in_range = value >= 0 && value <= 100;
  if (error != std::errc() || stop != digits.end() || !in_range) {
    throw UsageError("'{}' is not a percentage", text);
  }
  return value;
}

void CallGraphSettings::parse(std::string_view text) {
  bool has_threshold = false;
  for (const std::string_view word : split(text, ',')) {
    if (choose(word, style,
               {{"none", Style::kNone},
                {"graph", Style::kGraph},
                {"flat", Style::kFlat},
                {"fractal", Style::kFractal},
                {"folded", Style::kFolded}}) ||
        choose(word, order, {{"caller", Order::kCaller}, {"callee", Order::kCallee}}) ||
        choose(
            word, value,
            {{"percent", Value::kPercent}, {"period", Value::kPeriod}, {"count", Value::kCount}}) ||
        abbreviates(word, "function")) {
      continue;
    }
    const bool numeric = word[0] == '.' || (word[0] >= '0' && word[0] <= '9');
    if (numeric && !has_threshold) {
      threshold = parse_percent(word);
      has_threshold = true;
    } else if (const auto limit = parse_unsigned(word)) {
      print_limit = *limit;
    } else {
      throw UsageError("'{}' is not a style, an order, a value or a limit", word);
    }
  }
}

void Settings::set_keys(std::string_view text) {
  constexpr std::string_view kForMemory =
      "local_weight,mem,sym,dso,symbol_daddr,dso_daddr,snoop,tlb,locked,blocked,local_ins_lat";
  const std::string_view usual = memory     ? kForMemory
                                 : branches ? "comm,dso_from,symbol_from,symbol_to,cycles"
                                            : "comm,dso,symbol";
  std::string list(text);
  if (list.empty() || list[0] == '+') {
    list.replace(0, 1, std::string(usual) + ",");
    // perf names this key too, though only its build for PowerPC has the column.
    sort_order = fmt::format("{},local_p_stage_cyc{}{}", usual, text.empty() ? "" : ",",
                             text.substr(text.empty() ? 0 : 1));
  } else {
    sort_order = text;
  }
  std::ranges::replace(list, ' ', ',');
  keys.clear();
  for (const std::string_view word : split(list, ',')) {
    if (const Key key = key_named(word, *this, "--sort"); !has(key)) keys.push_back(key);
  }
  if (keys.empty()) throw UsageError("--sort: no key in '{}'", text);
  if (text.find("symbol") != std::string_view::npos) {
    keys.push_back(Key::kIpc);
    sort_order += ",ipc_null";
  }
  sorted_by_symbol = text.starts_with("sym");
}

void Settings::set_columns(std::string_view sort, std::string_view chosen) {
  const bool adds = chosen.empty() || chosen[0] == '+';
  if (adds || !sort.empty()) set_keys(sort);
  const auto add = [](std::vector<Field>& list, Field field) {
    if (std::ranges::count(list, field) == 0) list.push_back(field);
  };
  const auto add_counts = [&] {
    if (show_samples) add(fields, {Figure::kSamples});
    if (show_period) add(fields, {Figure::kPeriod});
  };
  if (adds) {
    if (children) add(fields, {Figure::kChildren});
    add(fields, {Figure::kSelf});
    add_counts();
  } else {
    // As in perf, chosen fields also take the place of the overhead in the order of the rows.
    for (const Key key : keys) add(order, {.key = key});
  }
  for (const std::string_view word : split(chosen.substr(chosen.starts_with('+') ? 1 : 0), ',')) {
    const Field field = field_named(word, *this);
    add(fields, field);
    if (!adds) add(order, field);
  }
  if (fields.empty()) throw UsageError("--fields: no field in '{}'", chosen);
  add_counts();
  for (const Key key : keys) add(fields, {.key = key});
  keys.clear();
  for (const Field& field : fields) {
    if (field.figure == Figure::kNone) keys.push_back(field.key);
  }
  if (!adds) children = children && std::ranges::count(fields, Field{Figure::kChildren}) != 0;
}

bool Settings::has(Key key) const { return std::ranges::find(keys, key) != keys.end(); }

}  // namespace branchline::perf_compat::report
