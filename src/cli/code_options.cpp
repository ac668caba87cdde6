#include "cli/code_options.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/name_list.h"

namespace branchline::cli {

void add_source_options(Options& options, query::code::SourcePrefix& prefix) {
  options.value("prefix", "DIR", "look for source files under this folder", prefix.folder);
  options.value("prefix-strip", "N", "with --prefix: drop the first N folders of their paths",
                [&prefix](std::string_view text) { prefix.strip = number(text, 0, 1000); });
}

void check_source_options(const query::code::SourcePrefix& prefix) {
  if (prefix.strip != 0 && prefix.folder.empty()) {
    throw UsageError("--prefix-strip goes with --prefix");
  }
}

CodeOptions::CodeOptions(Options& options) : options_(options), decoding_(options, "") {
  options.value("s,symbol", "NAME", "the function, in place of the argument", function_);
  options.value("d,dsos", "LIST", "only code in these files",
                [this](std::string_view list) { add_listed_names(binaries_, list); });
  add_source_options(options, prefix_);
}

void CodeOptions::parse(Arguments arguments) {
  const std::vector<std::string> rest = options_.parse(arguments);
  if (!rest.empty()) {
    options_.parse_all(arguments.last(rest.size()));
    if (rest[0].empty() || !function_.empty()) throw UsageError("name one function");
    function_ = rest[0];
  }
  function_ = printable(function_);
  check_source_options(prefix_);
}

bool CodeOptions::is_in_binaries(const query::calls::Function& function) const {
  return query::Filter{.dsos = binaries_}.keeps_code({.image = function.identity.image});
}

query::code::Counts& CodeOptions::count(Warnings& warnings) {
  using query::latency::Targets;
  query::Session& session = session_.emplace(decoding_.session_options(), warnings);
  query::calls::Walk& walk = walk_.emplace(session, query::calls::Detail());
  if (names_function()) targets_.emplace(function_);
  const auto is_wanted = [this](const query::calls::Function& function) {
    return is_in_binaries(function) &&
           (!targets_ || targets_->match(function) != Targets::Match::kNone);
  };
  counts_.emplace(session, session.options().filter, walk.functions(), is_wanted);
  if (targets_ && targets_->settle_ifuncs(walk)) {
    counts_.emplace(session, session.options().filter, walk.functions(), is_wanted);
  }
  decoding_.conclude(session, counts_->statistics());
  if (!targets_) return *counts_;

  using query::latency::short_list;
  const std::vector<std::string> callers = targets_->inlined_into();
  if (!counts_->functions().empty()) {
    if (!callers.empty()) {
      warnings.add(fmt::format("'{}' was also inlined into {}, and those copies are counted there",
                               function_, short_list(callers)));
    }
    return *counts_;
  }
  if (!callers.empty()) {
    throw Error("'{}' ran only where it was inlined; name the caller: {}", function_,
                short_list(callers));
  }
  throw query::latency::no_function_ran(function_, targets_->names_near());
}

}  // namespace branchline::cli
