#include <elf.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/decode_options.h"
#include "cli/output_file.h"
#include "cli/terminal.h"
#include "output/profile/findings.h"
#include "output/profile/formats.h"
#include "output/profile/scale.h"

namespace branchline::cli {
namespace {

using namespace output::profile;

constexpr std::string_view kUsage =
    "usage: branchline profile --binary FILE --format FORMAT [-i FILE]... [-o FILE]\n\n"
    "Counts exactly what ran in one binary. Repeat -i to add up several recordings.\n\n"
    "Formats:\n"
    "  autofdo       for create_gcov and create_llvm_prof, with --profiler=text\n"
    "  autofdo-0.19  the same for AutoFDO 0.19, if lld or mold linked the binary\n"
    "  gcc           for gcc -fauto-profile\n"
    "  llvm          for clang -fprofile-sample-use\n"
    "  llvm-profgen  for llvm-profgen --unsymbolized-profile\n"
    "  bolt          for llvm-bolt and perf2bolt, with --pa\n"
    "  lcov          coverage of lines, functions and branches\n"
    "  pprof         instructions by function and line";

struct Format {
  using Addresses = std::string(const Counts&, const Target&, TaskPool&);
  using Lines = std::string(const Executed&, Warnings&);

  std::string_view name;
  Addresses* addresses = nullptr;  // for a reader that looks at the binary itself
  Lines* lines = nullptr;          // or else we walk the code and look its lines up

  bool is_text() const { return name != "pprof" && name != "gcc"; }
  bool is_about_lines() const { return name != "bolt"; }
  bool lists_callees() const { return name == "llvm" || name == "gcc"; }
};

constexpr std::array kFormats = {
    Format{"autofdo", autofdo_text},      Format{"autofdo-0.19", old_autofdo_text},
    Format{"gcc", nullptr, gcc_bytes},    Format{"llvm", nullptr, llvm_text},
    Format{"llvm-profgen", profgen_text}, Format{"bolt", bolt_text},
    Format{"lcov", nullptr, lcov_text},   Format{"pprof", nullptr, pprof_bytes},
};

const Format& format_named(std::string_view name) {
  const auto* format = std::ranges::find(kFormats, name, &Format::name);
  if (format == kFormats.end()) throw UsageError("unknown format '{}'", name);
  return *format;
}

// Returns why the recording added nothing, or else an empty string.
std::string add_recording(const query::SessionOptions& input, const DecodeOptions& decoding,
                          const Format& format, Target& target, Counts& ran, Warnings& warnings) {
  query::Session session(input, warnings);
  const std::string& name = input.source.path;
  const input::TraceSource* trace = session.source().trace();
  if (trace == nullptr || trace->content == input::TraceSource::Content::kOperations) {
    return name + " has no trace of branches; record with -e intel_pt//u or -e cs_etm//u";
  }
  query::counts::Branches branches = query::counts::count_branches(
      session, {std::bind_front(&Target::is, &target), format.lists_callees()});
  decoding.print_statistics(branches.statistics);
  const Findings found(branches, target);
  if (branches.counts.empty() && !found.other_build.empty()) {
    return fmt::format(
        "{} is the wrong binary for {}: it has {}, and what ran was another build, {}",
        target.name(), name,
        target.build_id().empty() ? "no build ID" : "build ID " + hex_digits(target.build_id()),
        found.other_build);
  }
  for (const std::string& problem : found.missing_files) warnings.add(problem);
  session.warn_about_losses(branches.statistics);
  if (!branches.counts.empty()) {
    ran.add(std::move(branches.counts));
    if (found.target_file != nullptr) {
      target.also_search(session.source().search(), *found.target_file);
    }
    if (format.lists_callees()) name_callees(branches.departures, target, ran);
    return "";
  }
  if (!branches.has_branches) {
    return name + " has no trace that decodes to branches and passes the filters";
  }
  return fmt::format("{} is the wrong binary for {}: no code with its build ID ran in the trace",
                     target.name(), name);
}

Counts count_all(const DecodeOptions& decoding, const Format& format, Target& target,
                 Warnings& warnings) {
  query::SessionOptions input = decoding.session_options();
  input.images.spare_binary = target.image().file().path;
  input.images.demangle = false;
  const std::vector<std::string> paths =
      decoding.inputs().empty() ? std::vector{input.source.path} : decoding.inputs();
  Counts ran;
  for (const std::string& path : paths) {
    input.source.path = path;
    const std::string problem = add_recording(input, decoding, format, target, ran, warnings);
    if (problem.empty()) continue;
    if (ran.empty() && &path == &paths.back()) throw Error("{}", problem);
    warnings.add(problem);
  }
  return ran;
}

struct Result {
  std::string profile;
  std::string summary;
};

Result render(const Format& format, Counts& ran, const Target& target, unsigned jobs,
              Warnings& warnings) {
  TaskPool pool(jobs);
  const std::string summary = share_without_line(ran, target, pool);
  if (format.lines != nullptr) return {format.lines(Executed(ran, target), warnings), summary};
  if (format.is_about_lines()) {
    if (target.source_lines().empty()) {
      warnings.add(target.name() +
                   " has no line information, and the reader of this profile needs it; build it "
                   "with -g");
    }
    // What their readers make of them may go to clang.
    ran.fit(kLargestLlvmCount, target, warnings);
  }
  return {format.addresses(ran, target, pool), summary};
}

}  // namespace

int profile_command(Arguments arguments, Warnings& warnings) {
  std::string binary;
  std::string output = "-";
  const Format* format = nullptr;
  Options options{std::string(kUsage)};
  options.value("binary", "FILE", "the program or library to profile", binary);
  options.value("format", "FORMAT", "one of the above",
                [&](auto name) { format = &format_named(name); });
  options.value("o,output", "FILE", "the profile (default: standard output)", output);
  DecodeOptions decoding(options, "");
  options.repeatable("input");
  options.repeatable("raw-pt");
  options.parse_all(arguments);
  if (binary.empty() || format == nullptr) {
    throw UsageError("--binary and --format are both needed");
  }
  refuse_to_overwrite(output, binary);
  refuse_to_overwrite(output, decoding.session_options());
  for (const std::string& input : decoding.inputs()) refuse_to_overwrite(output, input);
  if (!format->is_text()) refuse_terminal(output);

  Target target(binary);
  // Trace does not tell which of its conditional instructions took effect.
  if (format->lines != nullptr && target.image().machine() == EM_ARM) {
    throw Error("{} is 32-bit Arm code, for which --format {} is not supported", binary,
                format->name);
  }
  OutputFile file(output);
  Counts ran = count_all(decoding, *format, target, warnings);
  const Result result = render(*format, ran, target, decoding.session_options().jobs, warnings);
  file.write(result.profile);
  file.publish();
  print_message(result.summary);
  return 0;
}

}  // namespace branchline::cli
