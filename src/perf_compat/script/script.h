#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/wording.h"
#include "perf_compat/samples/sample_session.h"
#include "perf_compat/script/line_body.h"
#include "perf_compat/script/line_start.h"
#include "perf_compat/script/source_code.h"
#include "query/symbol_filter.h"

namespace branchline::perf_compat::script {

// Prints a session's samples, a line each, in the layout of perf 6.1's `script`.
class Script {
 public:
  Script(const Settings& settings, samples::SampleSession& session, Write write);
  Script(const Script&) = delete;

  samples::Needs needs();

 private:
  class Printer;

  struct Worker {
    LineStart start;
    LineBody body;
  };

  Worker& worker(unsigned index);
  bool is_in_graph(const samples::Sample& sample, const symbols::Location* callee);

  samples::SampleSession& session_;
  Write write_;
  std::optional<Tracepoints> tracepoints_;
  std::optional<SourceCode> source_code_;
  Shared shared_;
  std::vector<std::unique_ptr<Worker>> workers_;
  ColumnWidths widths_;
  query::Filter graph_names_;
  query::ChosenFunctions graph_choices_{session_, graph_names_.symbols};
  query::SymbolFilter graph_functions_{graph_names_, graph_choices_};
  // The threads that are inside a --graph-function, with the depth at which they entered it.
  std::map<std::pair<uint64_t, int32_t>, uint32_t> graph_depths_;
};

}  // namespace branchline::perf_compat::script
