#include <elf.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/decode_options.h"
#include "cli/output_file.h"
#include "output/profile/counter.h"
#include "output/profile/formats.h"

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
  enum class Kind {
    kAddresses,
    kAddressesForLines,  // its reader looks them up in the line tables
    kInstructions,       // we walk the code and look them up
  };

  std::string_view name;
  std::string (*render)(const Counts&, const Target&, TaskPool&);
  Kind kind;
};

template <auto kRender>
std::string on_one_core(const Counts& ran, const Target& target, TaskPool&) {
  return kRender(ran, target);
}

constexpr std::array kFormats = {
    Format{"autofdo", autofdo_text, Format::Kind::kAddressesForLines},
    Format{"autofdo-0.19", old_autofdo_text, Format::Kind::kAddressesForLines},
    Format{"gcc", on_one_core<gcc_bytes>, Format::Kind::kInstructions},
    Format{"llvm", on_one_core<llvm_text>, Format::Kind::kInstructions},
    Format{"llvm-profgen", profgen_text, Format::Kind::kAddressesForLines},
    Format{"bolt", bolt_text, Format::Kind::kAddresses},
    Format{"lcov", on_one_core<lcov_text>, Format::Kind::kInstructions},
    Format{"pprof", on_one_core<pprof_bytes>, Format::Kind::kInstructions},
};

const Format& format_named(std::string_view name) {
  const auto* format = std::ranges::find(kFormats, name, &Format::name);
  if (format == kFormats.end()) throw UsageError("unknown format '{}'", name);
  return *format;
}

// Returns why the recording added nothing, or else an empty string.
std::string add_recording(const analysis::SessionOptions& input, const DecodeOptions& decoding,
                          const Target& target, Counts& ran, Warnings& warnings) {
  analysis::Session session(input, warnings);
  const std::string& name = input.source.path;
  const engine::TraceSource* trace = session.source().trace();
  if (trace == nullptr || trace->content == engine::TraceSource::Content::kOperations) {
    return name + " has no trace of branches; record with -e intel_pt//u or -e cs_etm//u";
  }
  const Findings found = count_legs(session, target, ran);
  decoding.print_statistics(found.statistics);
  if (!found.ran_target && !found.other_build.empty()) {
    return fmt::format(
        "{} is the wrong binary for {}: it has {}, and what ran was another build, {}",
        target.name(), name,
        target.build_id().empty() ? "no build ID" : "build ID " + hex_digits(target.build_id()),
        found.other_build);
  }
  for (const std::string& problem : found.missing_files) warnings.add(problem);
  session.warn_about_losses(found.statistics);
  if (found.ran_target) return "";
  if (!found.has_branches) {
    return name + " has no trace that decodes to branches and passes the filters";
  }
  return fmt::format("{} is the wrong binary for {}: no code with its build ID ran in the trace",
                     target.name(), name);
}

Counts count_all(const DecodeOptions& decoding, const Target& target, Warnings& warnings) {
  analysis::SessionOptions input = decoding.session_options();
  input.images.spare_binary = target.image().file().path;
  const std::vector<std::string> paths =
      decoding.inputs().empty() ? std::vector{input.source.path} : decoding.inputs();
  Counts ran;
  for (const std::string& path : paths) {
    input.source.path = path;
    const std::string problem = add_recording(input, decoding, target, ran, warnings);
    if (problem.empty()) continue;
    if (ran.empty() && &path == &paths.back()) throw Error("{}", problem);
    warnings.add(problem);
  }
  return ran;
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
  const bool is_text = format->name != "pprof" && format->name != "gcc";
  if (!is_text) refuse_terminal(output);

  const Target target(binary);
  // Where its instructions start depends on whether they are Thumb, which we do not keep.
  if (format->kind == Format::Kind::kInstructions && target.image().machine() == EM_ARM) {
    throw Error("{} is 32-bit Arm code, for which --format {} is not supported", binary,
                format->name);
  }
  OutputFile file(output);
  const Counts ran = count_all(decoding, target, warnings);
  TaskPool pool(decoding.session_options().jobs);
  const std::string profile = format->render(ran, target, pool);
  if (format->kind == Format::Kind::kAddressesForLines && !target.has_lines()) {
    warnings.add(binary + " has no line information, which the reader of this profile will need");
  }
  file.write(profile);
  file.publish();
  return 0;
}

}  // namespace branchline::cli
