#include "perf_compat/inject/inject.h"

#include <cstdlib>

#include "base/contents.h"
#include "base/error.h"
#include "base/ini.h"
#include "base/staged_file.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/decode_options.h"
#include "cli/output_file.h"

namespace branchline::cli {
namespace {

constexpr std::string_view kInjectUsage =
    "usage: branchline inject --itrace[=LETTERS] [--strip] [-i FILE] -o FILE\n\n"
    "Writes a recording again, with samples in the place of its trace.";

// GCC's recipe for AutoFDO sets intel-pt.mispred-all in perf's configuration file.
bool perf_config_mispredicts_all(const input::Format* format) {
  if (format == nullptr || format->in_perf.config_section.empty()) return false;
  const char* named = std::getenv("PERF_CONFIG");
  const char* home = std::getenv("HOME");
  const std::string path =
      named != nullptr ? named : fmt::format("{}/.perfconfig", home != nullptr ? home : "");
  const auto contents = Contents::open_named(path);
  if (contents == nullptr) return false;
  const Ini config(printable(path), contents->text(), Ini::BareKeys::kKept);
  bool is_on = false;
  for (const Ini::Entry& entry : config.entries()) {
    if (entry.section != format->in_perf.config_section || !entry.has_key("mispred-all")) continue;
    const std::string& value = entry.value;
    is_on = value != "off" && value != "false" && value != "no" && value != "0";
  }
  return is_on;
}

}  // namespace

int inject_command(Arguments arguments, Warnings& warnings) {
  perf_compat::inject::Settings settings{.command_line = {"branchline"}};
  settings.command_line.insert(settings.command_line.end(), arguments.begin(), arguments.end());
  std::string output = "-";
  Options options{std::string(kInjectUsage)};
  DecodeOptions decoding(options, "ibxwpoefmtaM");
  options.value("o,output", "FILE", "the new recording (default: standard output)", output);
  options.flag("strip", "drop the recorded samples and the context switches", settings.strip);
  options.flag("mispred-all", "mark every entry of a branch stack as mispredicted",
               settings.mispredict_all);
  options.parse_all(arguments);
  perf_compat::samples::SampleOptions input = decoding.session_options();
  input.itrace.flushes_branch_stacks = true;
  if (!decoding.has_itrace() || !input.source.decode) {
    throw UsageError("--itrace must say what to make of the trace");
  }
  output = with_pipe_as_standard_output(output);
  refuse_terminal(output);
  refuse_to_overwrite(output, input);

  perf_compat::samples::SampleSession session(input, warnings);
  if (session.recording() == nullptr) {
    throw UsageError("{} is bare trace, with no records to write again", input.source.path);
  }
  if (perf_config_mispredicts_all(session.source().format())) settings.mispredict_all = true;
  std::optional<StagedFile> file;
  if (output != "-") file.emplace(output, StagedFile::Access::kPrivate);
  perfdata::Writer writer(file ? file->path() : output, file ? output : "standard output");
  perf_compat::inject::Injector injector(settings, session, writer);
  decoding.run(session, injector.needs());
  writer.finish();
  if (file) file->publish();
  return 0;
}

}  // namespace branchline::cli
