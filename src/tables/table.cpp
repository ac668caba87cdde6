#include "tables/table.h"

#include <array>
#include <utility>

#include "base/error.h"
#include "query/suitability.h"

namespace branchline::tables {
namespace {

using perf_compat::samples::SampleOptions;

constexpr std::array kAllTables = {&kCalls, &kBranches, &kRanges,    &kSamples, &kGaps,
                                   &kMarks, &kThreads,  &kFunctions, &kLines,   &kEdges};

SampleOptions options_for(const Table& table, SampleOptions options) {
  check_options(table, options);
  if (options.itrace.is_default) {
    options.itrace = {.is_default = true};
    if (&table == &kSamples) options.itrace.add("pwx");
  }
  // A session that keeps all can use the index to search.
  if (table.code == Table::Code::kByFunction) options.filter.dsos = options.filter.symbols = {};
  return options;
}

}  // namespace

std::span<const Table* const> all_tables() { return kAllTables; }

std::string table_names() {
  std::string names;
  for (const Table* table : kAllTables) names.append(names.empty() ? "" : ", ").append(table->name);
  return names;
}

const Table& table_named(std::string_view name) {
  for (const Table* table : kAllTables) {
    if (table->name == name) return *table;
  }
  throw UsageError("there is no table '{}'; choose from {}", name, table_names());
}

void check_options(const Table& table, const SampleOptions& options) {
  if (!options.itrace.is_default && &table != &kSamples) {
    throw UsageError("itrace is for the table of samples, not that of {}", table.name);
  }
  if (table.code == Table::Code::kNone && options.filter.looks_at_code()) {
    throw UsageError("{} cannot be chosen by function or by file", table.name);
  }
  if (&table == &kGaps && !options.filter.comms.empty()) {
    throw UsageError("gaps cannot be chosen by the name of a thread");
  }
}

std::string_view obstacle_to(const Table& table, const input::Source& source) {
  using Content = input::TraceSource::Content;
  const input::TraceSource* trace = source.trace();
  if (table.needs == Table::Needs::kNothing) return {};
  if (trace != nullptr && table.needs == Table::Needs::kTrace) return {};
  if (trace == nullptr || trace->content == Content::kOperations) {
    return "holds no trace of control flow; see the table of samples";
  }
  if (table.needs == Table::Needs::kFlow && trace->content != Content::kFlow) {
    return "its trace has only branches";
  }
  return {};
}

TableReader::TableReader(const Table& table, const SampleOptions& options, Warnings& warnings)
    : table_(table),
      code_{.dsos = options.filter.dsos, .symbols = options.filter.symbols},
      session_(options_for(table, options), warnings) {
  if (const std::string_view obstacle = obstacle_to(table, session_.source()); !obstacle.empty()) {
    throw Error("{}: {}", options.source.path, obstacle);
  }
  query::check_files(code_.dsos, session_.source().history());
}

engine::Statistics TableReader::read(Sink sink) {
  Outlet outlet(std::move(sink));
  const engine::Statistics statistics = table_.read({session_, code_, outlet});
  outlet.flush();
  return statistics;
}

}  // namespace branchline::tables
