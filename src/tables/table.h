#pragma once

// The tables that the library and `export` give. docs/tables.md describes their columns. A later
// release may add tables, and columns at the end of one, but changes none.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "perf_compat/samples/sample_session.h"
#include "tables/rows.h"

namespace branchline::tables {

// What a table's rows are made from, and where they go.
struct Reading {
  perf_compat::samples::SampleSession& session;
  // The filter's lists of files and functions, if the table is by function.
  const query::Filter& code;
  Outlet& outlet;
};

struct Table {
  enum class Needs : uint8_t { kNothing, kTrace, kBranches, kFlow };
  // How its rows are tied to code.
  enum class Code : uint8_t { kNone, kByAddress, kByFunction };

  const char* name;
  Columns columns;
  Needs needs;
  Code code;
  engine::Statistics (*read)(const Reading& reading);
};

extern const Table kCalls, kBranches, kRanges, kSamples, kGaps, kMarks, kThreads, kFunctions,
    kLines, kEdges;

std::span<const Table* const> all_tables();
// "calls, branches, ..."
std::string table_names();
// Throws UsageError.
const Table& table_named(std::string_view name);

// Throws UsageError for an option that the table would ignore. Only kSamples takes an itrace, and
// has one of its own for Itrace::is_default.
void check_options(const Table& table, const perf_compat::samples::SampleOptions& options);
// Why an input cannot give the table. Empty if it can.
std::string_view obstacle_to(const Table& table, const input::Source& source);

// Opens the input for one table.
class TableReader {
 public:
  // Throws what check_options() does, and Error.
  TableReader(const Table& table, const perf_compat::samples::SampleOptions& options,
              Warnings& warnings);

  query::Session& session() { return session_; }
  // Whether its rows show all the gaps, so that no warning has to. A break between two snapshots
  // has no row.
  bool lists_gaps(const engine::Statistics& statistics) const {
    return &table_ == &kGaps && statistics.gaps.breaks == 0;
  }
  // Calls `sink` on this thread. The rows do not depend on the jobs, but where batches end does.
  engine::Statistics read(Sink sink);

 private:
  const Table& table_;
  query::Filter code_;
  perf_compat::samples::SampleSession session_;
};

}  // namespace branchline::tables
