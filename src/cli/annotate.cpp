#include "output/annotate/annotate.h"

#include <optional>
#include <vector>

#include "base/error.h"
#include "cli/code_options.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "perf_compat/report/settings.h"

namespace branchline::cli {
namespace {

void add_layout_options(Options& options, output::annotate::Settings& settings,
                        isa::Syntax& syntax) {
  options.flag("source", "show the source (the default)", [&] { settings.source = true; });
  options.flag("no-source", "show only the disassembly", [&] { settings.source = false; });
  options.flag("asm-raw", "show the bytes of each instruction", [&] { settings.bytes = true; });
  options.flag("no-asm-raw", "leave those out (the default)", [&] { settings.bytes = false; });
  options.flag("l,print-line", "list the hottest lines first", settings.hottest_lines);
  options.flag("P,full-paths", "do not shorten the paths of files", settings.full_paths);
  options.value("M,disassembler-style", "att|intel", "the syntax for x86 (default: att)",
                [&](std::string_view text) {
                  if (text != "att" && text != "intel") throw UsageError("write att or intel");
                  syntax = text == "att" ? isa::Syntax::kAtt : isa::Syntax::kIntel;
                });
  options.value(
      "percent-type", "TYPE",
      "local-period for shares of the function (the default), or global-period",
      [&](std::string_view text) {
        settings.shares_of_all = text == "global-period" || text == "global-hits";
        if (!settings.shares_of_all && text != "local-period" && text != "local-hits") {
          throw UsageError("write local-period, local-hits, global-period or global-hits");
        }
      });
  for (const char* name : {"stdio", "stdio2"}) {
    options.flag(name, "accepted for perf's sake; the output is always text", [] {});
  }
  for (const char* name : {"n,show-nr-samples", "show-total-period"}) {
    options.flag(name, "accepted for perf's sake; counts are always shown", [] {});
  }
  options.flag("skip-missing", "accepted for perf's sake; it is the default", [] {});
}

}  // namespace

int annotate_command(Arguments arguments, Warnings& warnings) {
  constexpr double kUsualLimit = 1;
  output::annotate::Settings settings;
  isa::Syntax syntax = isa::Syntax::kAtt;
  std::optional<double> limit;
  bool json = false;
  bool quiet = false;
  Options options(
      "usage: branchline annotate [FUNCTION] [OPTIONS]\n\n"
      "Prints a function's source and disassembly, with how often each part ran.");
  options.flag("json", "print one JSON object", json);
  options.value("percent-limit", "N",
                "hide functions under N percent of the instructions (default: 1 if none is named)",
                [&](std::string_view text) { limit = perf_compat::report::parse_percent(text); });
  options.flag("q,quiet", "no closing remarks", quiet);
  add_layout_options(options, settings, syntax);
  CodeOptions code(options);
  code.parse(arguments);

  const query::code::Counts& counts = code.count(warnings);
  const output::Clock clock = query::calls::clock_of(code.session().source());
  query::code::SourceFiles sources = code.sources();
  const double least = limit.value_or(code.names_function() ? 0 : kUsualLimit);
  std::vector<query::code::Annotation> annotations;
  size_t shown = 0;
  for (const query::code::FunctionCounts& function : counts.functions()) {
    if (percent(function.count, counts.instructions()) < least) break;
    query::code::Annotation annotation =
        query::code::annotate(function, counts.unit(), sources, syntax);
    if (json) {
      annotations.push_back(std::move(annotation));
    } else {
      write_output((shown++ != 0 ? "\n" : "") +
                   output::annotate::as_text(annotation, counts, settings));
    }
  }
  if (json) write_output(output::annotate::as_json(annotations, counts, clock));
  if (json || quiet) return 0;

  std::string remarks = output::annotate::caveats(counts.unit(), clock);
  if (const size_t hidden = counts.functions().size() - shown; hidden != 0) {
    remarks += fmt::format("Not shown: {} under {}%. Name one, or give --percent-limit.\n",
                           counted(hidden, "function"), least);
  }
  if (counts.functions().empty()) remarks = "No code ran.\n";
  if (!remarks.empty()) write_output((shown != 0 ? "\n" : "") + remarks);
  return 0;
}

}  // namespace branchline::cli
