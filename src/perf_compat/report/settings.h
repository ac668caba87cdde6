#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace branchline::perf_compat::report {

enum class Key {
  kPid,
  kComm,
  kDso,
  kSymbol,
  kCpu,
  kSourceLine,
  kSourceFile,
  kIpc,          // perf adds this column when "symbol" is spelled out
  kLocalWeight,  // of one sample
  kWeight,       // of the whole row
  kLocalLatency,
  kLatency,
  // Only for --mem-mode.
  kDataSymbol,
  kDataDso,
  kLocked,
  kTlb,
  kMemoryLevel,
  kSnoop,
  kPhysicalAddress,
  kBlocked,
  // Only for branch stacks.
  kDsoFrom,
  kDsoTo,
  kSymbolFrom,
  kSymbolTo,
  kMispredict,
  kCycles,
};

constexpr bool is_about_access(Key key) { return key >= Key::kLocalWeight && key <= Key::kBlocked; }

enum class Figure { kNone, kChildren, kSelf, kSamples, kPeriod };

// What a column shows.
struct Field {
  Figure figure = Figure::kNone;
  Key key = {};  // if there is no figure

  bool operator==(const Field&) const = default;
};

struct CallGraphSettings {
  enum class Style { kNone, kGraph, kFractal, kFlat, kFolded };
  enum class Order { kUnset, kCaller, kCallee };  // which comes first
  enum class Value { kPercent, kPeriod, kCount };

  Style style = Style::kGraph;
  Order order = Order::kUnset;
  Value value = Value::kPercent;
  double threshold = 0.5;  // percent
  size_t print_limit = 0;  // 0 for none
  size_t max_depth = 127;

  // Takes a value of -g, such as "fractal,2,callee". Throws UsageError.
  void parse(std::string_view text);
};

struct Settings {
  std::vector<Key> keys;
  std::vector<Field> fields;      // with all the keys
  std::vector<Field> order;       // of the rows; empty for the heaviest first
  std::vector<Key> elided;        // keys that a filter fixes to one value, and that get no column
  bool sorted_by_symbol = false;  // first of all, so that a graph need not repeat the row's name
  bool branches = false;          // count the entries of branch stacks instead of samples
  bool memory = false;            // weigh samples by their cost instead of their period
  bool children = false;
  bool show_samples = false;
  bool show_period = false;
  bool inlined = false;
  bool hides_unresolved = false;
  bool relative = false;  // what filters leave out does not count towards the totals
  bool quiet = false;
  bool dso_filter = false;
  float percent_limit = 0;
  std::string sort_order;  // for the heading of --mem-mode
  std::string separator;
  std::string time_filter;
  CallGraphSettings graph;
  // Events from this index on are made from trace.
  size_t recorded_events = SIZE_MAX;

  // Takes the values of --sort and --fields, or "" for the defaults. Set the mode first. Throws
  // UsageError.
  void set_columns(std::string_view sort, std::string_view chosen);
  bool has(Key key) const;

 private:
  void set_keys(std::string_view text);
};

// What the command line asked for. What it leaves open depends on the recording.
struct Request {
  Settings settings;
  std::string sort;
  std::string fields;
  std::optional<bool> children;
  std::optional<bool> branches;
  std::optional<size_t> max_depth;
  bool wants_graph = false;
};

std::string_view heading_of(Key key);

// Throws UsageError unless `text` is a number from 0 to 100.
double parse_percent(std::string_view text);

}  // namespace branchline::perf_compat::report
