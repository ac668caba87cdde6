#include "commands.h"

#include <sanitizer/common_interface_defs.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <map>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/record_options.h"
#include "emulate/coresight.h"
#include "emulate/intel_pt.h"
#include "record/plan.h"

namespace branchline::fuzz {
namespace {

// `record` up to the point where it would start to record.
int plan_recording(cli::Arguments arguments, Warnings& warnings) {
  cli::RecordOptions recording;
  cli::Options options("");
  recording.add_to(options);
  recording.settings.command = options.parse(arguments);
  recording.check();
  if (!recording.emulate) {
    record::make_plan(recording.settings, warnings);
    return 0;
  }
  const std::string& event = recording.settings.events.at(0).text;
  event.starts_with('c') ? emulate::make_coresight(event, {}) : emulate::make_intel_pt(event, {});
  return 0;
}

const std::map<std::string, int (*)(cli::Arguments, Warnings&)> kCommands = {
    {"buildid-list", cli::buildid_list_command},
    {"check", cli::check_command},
    {"export", cli::export_command},
    {"flame", cli::flame_command},
    {"inject", cli::inject_command},
    {"last", cli::last_command},
    {"latency", cli::latency_command},
    {"plan-recording", plan_recording},
    {"profile", cli::profile_command},
    {"report", cli::report_command},
    {"script", cli::script_command},
    {"timeline", cli::timeline_command},
};

void start_capture() {
  static const bool redirected = dup2(memfd_create("output", 0), STDOUT_FILENO) == STDOUT_FILENO;
  if (!redirected || ftruncate(STDOUT_FILENO, 0) != 0 || lseek(STDOUT_FILENO, 0, SEEK_SET) != 0) {
    report_finding("cannot capture the output");
  }
}

std::string captured() {
  std::string text(lseek(STDOUT_FILENO, 0, SEEK_END), '\0');
  if (pread(STDOUT_FILENO, text.data(), text.size(), 0) != std::ssize(text)) {
    report_finding("cannot read the output back");
  }
  return text;
}

}  // namespace

std::optional<std::string> run_command(std::vector<std::string> words) {
  std::vector<char*> arguments;
  arguments.reserve(words.size());
  for (std::string& word : words) arguments.push_back(word.data());
  start_capture();
  try {
    Warnings warnings;
    kCommands.at(words.at(0))(arguments, warnings);
    return captured();
  } catch (const Error&) {
    return std::nullopt;
  } catch (const std::exception& error) {
    // Such as length_error, whose text would tell the user nothing.
    report_finding(std::string("a foreign exception: ") + error.what());
  }
}

void report_finding(const std::string& text) {
  __sanitizer_report_error_summary(("FINDING: " + text).c_str());
  std::abort();
}

}  // namespace branchline::fuzz
