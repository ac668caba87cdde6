#include "perf_compat/report/report.h"

#include <string>
#include <vector>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/decode_options.h"
#include "cli/terminal.h"
#include "perf_compat/records/header.h"

namespace branchline::cli {
namespace {

namespace report = perf_compat::report;

constexpr std::string_view kReportUsage =
    "usage: branchline report [OPTIONS]\n\n"
    "Prints a profile, as perf report --stdio does. On trace it counts every instruction.";

void add_row_options(Options& options, report::Request& request) {
  options.value("s,sort", "KEYS",
                "comm, pid, dso, symbol, srcline, cpu; or symbol_from, dso_to and so on",
                request.sort);
  options.value("F,fields", "KEYS",
                "the columns: keys, overhead, overhead_children, sample, period", request.fields);
  options.flag("inline", "give inlined functions rows and frames of their own",
               request.settings.inlined);
  options.flag("U,hide-unresolved", "leave out code without a symbol",
               request.settings.hides_unresolved);
  options.value("percentage", "relative|absolute",
                "of what the filters keep, or of all (the default)", [&](std::string_view text) {
                  if (text != "relative" && text != "absolute") {
                    throw UsageError("write relative or absolute");
                  }
                  request.settings.relative = text == "relative";
                });
  options.flag("children", "count the samples of callees too", [&] { request.children = true; });
  options.flag("no-children", "count a function's own samples only",
               [&] { request.children = false; });
  options.value("g,call-graph", "[SPEC]", "graph|fractal|flat|folded|none,PERCENT,caller|callee",
                [&](std::string_view text) {
                  request.settings.graph.parse(text);
                  request.wants_graph = true;
                });
  options.flag("G,inverted", "start call graphs at the callers", [&] {
    request.settings.graph.order = perf_compat::report::CallGraphSettings::Order::kCaller;
  });
  options.value("max-stack", "N", "at most N frames of a call chain",
                [&](std::string_view text) { request.max_depth = number(text, 1, 1 << 16); });
  options.value("percent-limit", "N", "hide what is under N percent", [&](std::string_view text) {
    request.settings.percent_limit = perf_compat::report::parse_percent(text);
    request.settings.graph.threshold = request.settings.percent_limit;
  });
  options.flag("mem-mode", "weigh samples by latency, and show their memory accesses",
               request.settings.memory);
  options.flag("b,branch-stack", "count the entries of branch stacks",
               [&] { request.branches = true; });
  options.flag("no-branch-stack", "count samples, even if they have branch stacks",
               [&] { request.branches = false; });
}

void add_layout_options(Options& options, perf_compat::report::Settings& settings) {
  options.flag("stdio", "accepted for perf's sake; the output is always text", [] {});
  options.flag("n,show-nr-samples", "add the number of samples", settings.show_samples);
  options.flag("show-total-period", "add the sum of the periods", settings.show_period);
  options.flag("q,quiet", "rows only", settings.quiet);
  options.value("t,field-separator", "TEXT", "put this between columns",
                [&](std::string_view text) {
                  if (text == ".") {
                    throw UsageError("a dot is what replaces the separator inside a column");
                  }
                  settings.separator = text;
                });
}

// perf's -g takes the next word unless that is an option, which getopt cannot express.
std::vector<char*> with_call_graph_value(Arguments arguments, std::string& default_value) {
  std::vector<char*> result;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string_view word = arguments[i];
    result.push_back(arguments[i]);
    const bool has_value = i + 1 < arguments.size() && arguments[i + 1][0] != '-';
    if ((word == "-g" || word == "--call-graph") && !has_value) {
      result.push_back(default_value.data());
    }
  }
  return result;
}

// A chain that is cut short would take samples away from the outer callers.
void ask_for_whole_chains(perf_compat::samples::SampleSession& session,
                          const report::Request& request) {
  using Style = perf_compat::report::CallGraphSettings::Style;
  const input::TraceSource* trace = session.source().trace();
  perf_compat::samples::Itrace itrace = session.itrace();
  const bool wants_chains = itrace.callchain_size != 0 || request.children == true ||
                            (request.wants_graph && request.settings.graph.style != Style::kNone);
  if (trace == nullptr || trace->content != input::TraceSource::Content::kFlow || !wants_chains ||
      !itrace.instructions || itrace.chose_callchain_size) {
    return;
  }
  itrace.callchain_size = perf_compat::samples::Itrace::kLongestStack;
  session.set_itrace(itrace);
}

}  // namespace

int report_command(Arguments arguments, Warnings& warnings) {
  report::Request request;
  bool header = false;
  bool header_only = false;
  bool full_header = false;
  Options options{std::string(kReportUsage)};
  DecodeOptions decoding(options, "i1i");
  add_row_options(options, request);
  add_layout_options(options, request.settings);
  options.flag("header", "start with the recording's header", header);
  options.flag("header-only", "only the header", header_only);
  options.flag("I,show-info", "add the machine's topology to the header", full_header);
  std::string default_graph = "graph,0.5,caller";
  std::vector<char*> words = with_call_graph_value(arguments, default_graph);
  options.parse_all(words);
  options.exclude("raw-pt", {"header", "header-only", "show-info"});
  options.exclude("inline", {"no-inline"});
  header = header || full_header;
  if (header_only) decoding.skip_trace();

  perf_compat::samples::SampleSession session(decoding.session_options(), warnings);
  std::string heading;
  if ((header || header_only) && session.recording() != nullptr) {
    perf_compat::append_header(heading, *session.recording(), full_header);
  } else if (session.recording() != nullptr) {
    heading =
        "# To display the perf.data header info, please use --header/--header-only options.\n#\n";
  }
  if (header_only) {
    write_output(heading);
    return 0;
  }

  ask_for_whole_chains(session, request);
  perf_compat::report::Report report(request, session);
  decoding.run(session, report.needs());
  if (!request.settings.quiet) write_output(heading);
  if (!report.print(write_output)) warnings.add(session.options().source.path + " has no samples");
  return 0;
}

}  // namespace branchline::cli
