#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/decode_options.h"
#include "query/calls/walk.h"
#include "query/code/counts.h"
#include "query/code/source_files.h"
#include "query/latency/targets.h"

namespace branchline::cli {

// The options that say where source files have moved to.
void add_source_options(Options& options, query::code::SourcePrefix& prefix);
// Once they have been parsed. Throws UsageError.
void check_source_options(const query::code::SourcePrefix& prefix);

// The options and the running of the commands that count the instructions of a function, or of all.
class CodeOptions {
 public:
  explicit CodeOptions(Options& options);

  // Options may come before and after the function.
  void parse(Arguments arguments);
  bool names_function() const { return !function_.empty(); }

  // Throws Error if no function of that name ran.
  query::code::Counts& count(Warnings& warnings);
  // After count().
  query::Session& session() { return *session_; }
  query::code::SourceFiles sources() const { return query::code::SourceFiles(*session_, prefix_); }

 private:
  bool is_in_binaries(const query::calls::Function& function) const;

  const Options& options_;
  DecodeOptions decoding_;
  std::string function_;
  std::vector<std::string> binaries_;
  query::code::SourcePrefix prefix_;
  std::optional<query::Session> session_;
  std::optional<query::calls::Walk> walk_;
  std::optional<query::latency::Targets> targets_;
  std::optional<query::code::Counts> counts_;
};

}  // namespace branchline::cli
