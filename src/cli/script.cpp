#include "perf_compat/script/script.h"

#include <map>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/decode_options.h"
#include "cli/name_list.h"
#include "cli/terminal.h"
#include "perf_compat/dlfilter/filter.h"
#include "perf_compat/records/header.h"

namespace branchline::cli {
namespace {

namespace script = perf_compat::script;

constexpr std::string_view kScriptUsage =
    "usage: branchline script [OPTIONS]\n\n"
    "Prints a recording's samples, or what its trace decodes to, as perf script does.";

// perf's three ready-made views of a trace.
void add_view_options(Options& options, script::Settings& settings, DecodeOptions& decoding) {
  const auto view = [&](std::string_view fields, std::string_view itrace) {
    settings.fields.apply(fields);
    settings.nanoseconds = true;
    decoding.add_itrace(itrace);
  };
  options.flag("call-trace", "calls, indented by depth", [&settings, view] {
    constexpr size_t kDsoWidth = 50;
    view("-ip,-addr,-event,-period,+callindent", "cewp");
    settings.dso_width = kDsoWidth;
  });
  options.flag("call-ret-trace", "calls and returns, indented by depth",
               [view] { view("-ip,-addr,-event,-period,+callindent,+flags", "crewp"); });
  options.optional_value("insn-trace", "raw|disasm", "every instruction", [view](auto form) {
    if (!form.empty() && form != "raw" && form != "disasm") throw UsageError("write raw or disasm");
    view(form == "disasm" ? "+disasm,-event,-period" : "+insn,-event,-period", "i0nse");
  });
  options.value("graph-function", "LIST", "only these functions and what they call",
                [&](auto list) { add_listed_names(settings.graph_functions, list); });
}

void add_record_options(Options& options, script::Settings& settings) {
  using enum perfdata::RecordType;
  const auto add = [&](std::string_view name, std::string_view help,
                       std::vector<perfdata::RecordType> types) {
    options.flag(fmt::format("show-{}-events", name), help, [&settings, types = std::move(types)] {
      settings.shown_records.insert(types.begin(), types.end());
    });
  };
  add("task", "also COMM, FORK and EXIT records", {kComm, kFork, kExit});
  add("mmap", "also MMAP records", {kMmap, kMmap2});
  add("switch", "also context switches", {kSwitch, kSwitchCpuWide});
  add("namespace", "also NAMESPACES records", {kNamespaces});
  add("cgroup", "also CGROUP records", {kCgroup});
  add("lost", "also LOST records", {kLost});
  add("round", "also FINISHED_ROUND records", {kFinishedRound});
  add("bpf", "also BPF_EVENT and KSYMBOL records", {kKsymbol, kBpfEvent});
  add("text-poke", "also TEXT_POKE and KSYMBOL records", {kKsymbol, kTextPoke});
  options.flag("D,dump-raw-trace", "every record and packet, undecoded", settings.dump);
}

// As in perf, a list without + or - replaces what was said before for its type of event, or for all
// types.
class FieldLists {
 public:
  void add(std::string_view list) {
    const size_t start = list.find(':') + 1;
    const std::string type(list.substr(0, start));
    const bool replaces = trim(list.substr(start)).find_first_of("+-") != 0;
    for (const auto& [earlier_type, earlier] : last_) {
      if (replaces && earlier != list && (type.empty() || type == earlier_type)) {
        print_message(
            fmt::format("warning: --fields: '{}' replaces '{}'; add fields with +", list, earlier));
      }
    }
    last_[type] = list;
  }

 private:
  std::map<std::string, std::string> last_;
};

void add_layout_options(Options& options, script::Settings& settings) {
  options.value("F,fields", "LIST", "the fields to print, or changes such as +flags,-dso",
                [&settings, lists = FieldLists()](auto list) mutable {
                  lists.add(list);
                  settings.fields.apply(list);
                });
  options.flag("ns", "times in nanoseconds", settings.nanoseconds);
  options.flag("reltime", "times from the first sample",
               [&] { settings.time_base = script::Settings::TimeBase::kFirstSample; });
  options.flag("deltatime", "times from the previous sample",
               [&] { settings.time_base = script::Settings::TimeBase::kPreviousSample; });
  options.flag("G,hide-call-graph", "no call chains", settings.hide_callchains);
  options.flag("inline", "add inlined frames to call chains", settings.inlined_frames);
  options.flag("true-stacks", "indent by true depths, which survive longjmp, exceptions and more",
               settings.true_stacks);
  options.value("max-stack", "N", "at most N frames of a call chain",
                [&](auto text) { settings.max_stack = number(text, 1, 1 << 16); });
}

void dump_raw_trace(const perf_compat::samples::SampleSession& session) {
  std::string text;
  const auto flush = [&text] { write_output(std::exchange(text, {})); };
  session.source().list_packets(session.source().raw_trace(), text, flush);
  flush();
}

}  // namespace

int script_command(Arguments arguments, Warnings& warnings) {
  script::Settings settings;
  bool header = false;
  bool header_only = false;
  bool full_header = false;
  bool disassemble = false;
  Options options{std::string(kScriptUsage)};
  DecodeOptions decoding(options, "cepwx");
  add_view_options(options, settings, decoding);
  options.flag("xed", "instructions as text, not bytes", disassemble);
  add_layout_options(options, settings);
  add_record_options(options, settings);
  options.flag("header", "start with the recording's header", header);
  options.flag("header-only", "only the header", header_only);
  options.flag("I,show-info", "add the machine's topology to the header", full_header);
  std::string filter_name;
  std::vector<std::string> filter_arguments;
  options.value("dlfilter", "FILE", "only the samples that this filter of perf's keeps",
                filter_name);
  options.value("dlarg", "TEXT", "an argument for that filter; may be repeated",
                [&](auto text) { filter_arguments.emplace_back(text); });
  options.repeatable("dlarg");
  options.parse_all(arguments);
  options.exclude("reltime", {"deltatime"});
  // A dump shows every record, and decodes nothing.
  options.exclude("dump-raw-trace", {"itrace", "call-trace", "call-ret-trace", "insn-trace", "time",
                                     "cpu", "pid", "tid", "comms", "dsos", "symbols"});
  options.exclude("raw-pt", {"header", "header-only", "show-info"});
  header = header || full_header;
  if (filter_name.empty() && !filter_arguments.empty()) {
    throw UsageError("--dlarg needs --dlfilter");
  }
  if (disassemble) settings.fields.disassemble();
  if (settings.dump || header_only) decoding.skip_trace();

  perf_compat::samples::SampleOptions session_options = decoding.session_options();
  session_options.source.live = true;
  perf_compat::samples::SampleSession session(session_options, warnings);
  if ((header || header_only) && session.recording() != nullptr) {
    std::string text;
    perf_compat::append_header(text, *session.recording(), full_header);
    write_output(text);
  }
  if (header_only) return 0;
  if (settings.dump && session.recording() == nullptr) {
    dump_raw_trace(session);
    return 0;
  }
  const bool lists_errors = session.itrace().errors;
  if (filter_name.empty()) {
    perf_compat::script::Script script(settings, session, write_output);
    decoding.run(session, script.needs(), lists_errors);
    return 0;
  }
  // What a filter prints must come out among our lines, so they go through its buffer.
  perf_compat::script::Script script(settings, session, write_through_stdio);
  perf_compat::dlfilter::Filter filter(filter_name, filter_arguments, session);
  decoding.run(session, filter.in_front_of(script.needs()), lists_errors);
  flush_stdio();
  return 0;
}

}  // namespace branchline::cli
