#include "commands.h"

#include <sanitizer/common_interface_defs.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>

#include "archive/format.h"
#include "base/contents.h"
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

// A checksum guards an archive's index, so mutations of a whole archive never get to it. This makes
// the file `sealed` of the files `blocks` and `index`, and then runs the rest of its command line.
int seal_archive(cli::Arguments arguments, Warnings& /*warnings*/) {
  const auto index = Contents::open("index");
  const std::string_view plain = index != nullptr ? index->text() : "";
  std::string frame(ZSTD_compressBound(plain.size()), '\0');
  static ZSTD_CCtx* const context = ZSTD_createCCtx();
  ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
  frame.resize(ZSTD_compress2(context, frame.data(), frame.size(), plain.data(), plain.size()));

  const auto blocks = Contents::open("blocks");
  const uint64_t offset = blocks->text().size();
  std::remove("sealed");
  std::ofstream("sealed", std::ios::binary)
      << blocks->text() << frame << archive::layout::kTrailerStart
      << std::string_view(reinterpret_cast<const char*>(&offset), sizeof offset)
      << archive::layout::kTrailerEnd;
  run_command({arguments.begin() + 1, arguments.end()});
  return 0;
}

const std::map<std::string, int (*)(cli::Arguments, Warnings&)> kCommands = {
    {"archive", cli::archive_command},   {"buildid-list", cli::buildid_list_command},
    {"check", cli::check_command},       {"export", cli::export_command},
    {"flame", cli::flame_command},       {"inject", cli::inject_command},
    {"last", cli::last_command},         {"latency", cli::latency_command},
    {"plan-recording", plan_recording},  {"profile", cli::profile_command},
    {"repair", cli::repair_command},     {"report", cli::report_command},
    {"script", cli::script_command},     {"seal-archive", seal_archive},
    {"timeline", cli::timeline_command}, {"evlist", cli::evlist_command},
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
  } catch (const cli::Options::Help& help) {
    return help.text();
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
