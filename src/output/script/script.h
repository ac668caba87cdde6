#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "analysis/sample_session.h"
#include "analysis/symbol_filter.h"
#include "base/wording.h"
#include "output/script/line_body.h"
#include "output/script/line_start.h"

namespace branchline::output::script {

// Prints a session's samples, a line each, in the layout of perf 6.1's `script`.
class Script {
 public:
  Script(const Settings& settings, analysis::SampleSession& session, Write write);
  Script(const Script&) = delete;

  analysis::Needs needs();

 private:
  class Printer;

  struct Worker {
    LineStart start;
    LineBody body;
  };

  Worker& worker(unsigned index);
  bool is_in_graph(const analysis::Sample& sample, const code::Location* callee);

  analysis::SampleSession& session_;
  Write write_;
  std::optional<Tracepoints> tracepoints_;
  Shared shared_;
  std::vector<std::unique_ptr<Worker>> workers_;
  ColumnWidths widths_;
  analysis::Filter graph_names_;
  analysis::ChosenFunctions graph_choices_{session_, graph_names_.symbols};
  analysis::SymbolFilter graph_functions_{graph_names_, graph_choices_};
  // The threads that are inside a --graph-function, with the depth at which they entered it.
  std::map<std::pair<uint64_t, int32_t>, uint32_t> graph_depths_;
};

}  // namespace branchline::output::script
