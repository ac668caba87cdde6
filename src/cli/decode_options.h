#pragma once

#include <string_view>

#include "cli/options.h"
#include "perf_compat/samples/sample_session.h"

namespace branchline::cli {

// The options that say where the recorded machine's code and symbols are.
void add_image_options(Options& options, query::SessionOptions& session);

// The options of every command that reads a recording.
class DecodeOptions {
 public:
  enum class Filters : bool { kNone, kAll };

  // `default_itrace` applies unless the command line says what to make of trace. If it is empty,
  // the command makes no samples, and the options that are about samples are left out.
  DecodeOptions(Options& options, std::string_view default_itrace, Filters filters = Filters::kAll);
  DecodeOptions(const DecodeOptions&) = delete;
  // Prints the last of any statistics: the times, which so include writing the result.
  ~DecodeOptions();

  void add_itrace(std::string_view letters);
  void skip_trace() { session_.source.decode = false; }

  // Call once the command line has been parsed.
  perf_compat::samples::SampleOptions session_options() const;
  bool has_itrace() const { return has_itrace_; }
  // Every input that was named. session_options() has the last.
  const std::vector<std::string>& inputs() const { return inputs_; }
  // Runs the session, and then says what was lost or missed, and prints any statistics.
  // `lists_errors` is for a command whose output shows the errors in trace.
  void run(perf_compat::samples::SampleSession& session, const perf_compat::samples::Needs& needs,
           bool lists_errors = false) const;
  // What follows the run, for a command that drives the decoding itself.
  void conclude(query::Session& session, const engine::Statistics& statistics,
                bool lists_errors = false) const;
  void print_statistics(const engine::Statistics& statistics) const;

 private:
  void take_itrace(std::string_view letters);
  void add_input_options(Options& options);
  void add_filter_options(Options& options);

  const Options& options_;
  std::string_view default_itrace_;
  perf_compat::samples::Itrace typed_;  // by --itrace alone
  bool has_itrace_ = false;
  std::vector<std::string> inputs_;
  bool shows_statistics_ = false;
  perf_compat::samples::SampleOptions session_;
};

}  // namespace branchline::cli
