#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/input_watch.h"
#include "base/write_all.h"
#include "cli/commands.h"
#include "cli/fleet/task.h"
#include "cli/manual.h"
#include "cli/output_file.h"
#include "cli/process_setup.h"
#include "cli/real_perf.h"
#include "cli/terminal.h"

namespace branchline::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;
constexpr int kBrokenPipe = 128 + SIGPIPE;  // as a shell would give it

const std::vector<Command> kCommands = {
    {"record", "run a program and record its trace", record_command},
    {"list", "show what this machine can trace, or why it cannot", list_command},
    {"doctor", "check that this machine can trace, by a trial in each mode", doctor_command},

    {"report", "print a profile", report_command},

    {"script", "print samples, branches, calls or instructions", script_command},
    {"top", "show a running program's busiest functions", top_command},

    {"view", "explore a recording in the browser", view_command},
    {"check", "say whether a recording can be trusted", check_command},
    {"flame", "draw a flame graph of true call stacks", flame_command},
    {"last", "print what led to the end of the trace", last_command},
    {"latency", "measure the calls of a function, and explain the slowest", latency_command},
    {"marks", "list the program's marks, and why a flight recorder kept the file", marks_command},
    {"annotate", "show a function's source and disassembly, with exact counts", annotate_command},
    {"branches", "show how predictable branches were, and how long loops ran", branches_command},
    {"diff", "show what changed between two recordings", diff_command},
    {"timeline", "write every call for Perfetto or speedscope", timeline_command},
    {"index", "prepare a long recording for quick questions", index_command},

    {"profile", "count what ran, for a compiler or for coverage", profile_command},
    {"fleet", "make one profile, flame graph or latency from many recordings", fleet_command},
    {"inject", "replace a recording's trace with samples", inject_command},
    {"export", "write samples and calls into a database", export_command},
    {"repair", "copy what is intact of a damaged recording, for perf", repair_command},
    {"archive", "pack a recording and its code into one file", archive_command},
    {"evlist", "list a recording's events", evlist_command},
    {"buildid-list", "list the build IDs of a recording's files", buildid_list_command},
};

// These print text for a reader who may have seen enough, as `head` has. Any other command has a
// result that must be whole, or a status that means something.
constexpr std::array<std::string_view, 12> kListings = {
    "annotate", "branches", "buildid-list", "diff",   "evlist", "last",
    "latency",  "list",     "marks",        "report", "script", "top"};

void print_usage(std::FILE* stream) {
  fmt::print(stream, "usage: branchline COMMAND [OPTIONS]\n\n");
  for (const Command& command : kCommands) {
    fmt::print(stream, "  {:<14}{}\n", command.name, command.summary);
  }
  fmt::print(stream, "\n'branchline COMMAND --help' lists a command's options.\n");
}

bool is_called_as_perf(Arguments command_line) {
  const std::string_view path = command_line.empty() ? "" : command_line[0];
  return path.substr(path.rfind('/') + 1) == "perf";
}

int run_watched(const Command& command, Arguments arguments) {
  Warnings warnings([](const std::string& text) { print_message("warning: " + text); });
  // What a recorded program does to its files is its own affair.
  if (command.run == record_command) return command.run(arguments, warnings);
  InputWatch watch;
  const InputWatch::Scope scope(&watch);
  watch_output("-");
  const bool is_listing = std::ranges::find(kListings, command.name) != kListings.end();
  if (is_listing) stop_early_without_reader();
  int status = 0;
  try {
    status = command.run(arguments, warnings);
  } catch (const OutputClosed&) {
    if (!is_listing) throw;
  } catch (const Error&) {
    InputWatch::verify();  // the cause, if the rest of a page has turned to zeros
    throw;
  }
  InputWatch::verify();
  return status;
}

int run(Arguments command_line) {
  const bool as_perf = is_called_as_perf(command_line);
  Arguments arguments = command_line.subspan(command_line.empty() ? 0 : 1);
  // There is never a pager.
  if (!arguments.empty() && arguments[0] == std::string_view("--no-pager")) {
    arguments = arguments.subspan(1);
  }
  if (arguments.empty()) {
    print_usage(stderr);
    return kWrongUsage;
  }
  const std::string_view name = arguments[0];
  if (name == "--help" || name == "-h" || name == "help") {
    print_usage(stdout);
    return 0;
  }
  if (name == "--version" || name == "-v" || name == "version") {
    // Tools choose which text to expect by the first two numbers.
    fmt::print("{}{}\n", as_perf ? "perf version 6.1.0-branchline-" : "branchline version ",
               BRANCHLINE_VERSION);
    return 0;
  }
  if (name == "--write-manual" && arguments.size() == 2) {  // internal, for the build
    write_manual(kCommands, arguments[1]);
    return 0;
  }
  if (name == fleet::kTaskOption) return fleet::run_task();
  // Ours of these names do not give what perf's callers expect.
  if (as_perf && (name == "annotate" || name == "archive" || name == "diff")) {
    hand_to_real_perf(command_line);
  }
  for (const Command& command : kCommands) {
    if (command.name != name) continue;
    try {
      return run_watched(command, arguments);
    } catch (const Options::Help& help) {
      write_output(help.text());
      return 0;
    } catch (const UsageError& error) {
      throw UsageError("{} (see 'branchline {} --help')", error.what(), name);
    }
  }
  if (as_perf) {
    hand_to_real_perf(command_line);
    throw UsageError("'{}' is not a command of branchline, and no other perf is on the PATH", name);
  }
  throw UsageError("unknown command '{}' (see 'branchline --help')", name);
}

}  // namespace
}  // namespace branchline::cli

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only if reporting fails
  using namespace branchline;
  cli::prepare_for_file_errors();
  try {
    const int status = cli::run({argv, argv + argc});
    cli::flush_stdio();
    if (!was_written_back(STDOUT_FILENO)) throw system_error("cannot write the output");
    return status;
  } catch (const cli::OutputClosed&) {
    return cli::kBrokenPipe;
  } catch (const UsageError& error) {
    cli::print_message(error.what());
    return cli::kWrongUsage;
  } catch (const std::exception& error) {
    cli::print_message(error.what());
    return cli::kFailure;
  }
}
