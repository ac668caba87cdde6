#include <optional>

#include "base/error.h"
#include "base/staged_file.h"
#include "base/task_pool.h"
#include "base/wording.h"
#include "cli/commands.h"
#include "cli/decode_options.h"
#include "cli/output_file.h"
#include "cli/terminal.h"
#include "output/pack/pack.h"
#include "output/pack/unpack.h"

namespace branchline::cli {
namespace {

constexpr const char* kArchiveUsage =
    "usage: branchline archive [OPTIONS] [FILE]\n\n"
    "Packs a recording and all the code that it needs into one compressed file, which every "
    "command\nreads with -i, on any machine.";

InputFile open_archive(const std::string& path) {
  InputFile input(path);
  if (!archive::Archive::starts_like_one(input.bytes())) {
    throw Error("{}: is not an archive", input.name());
  }
  return input;
}

int unpack(const std::string& path, const std::string& folder) {
  std::vector<std::string> problems;
  write_output(output::pack::unpack(archive::Archive(open_archive(path)), folder, problems));
  for (const std::string& problem : problems) print_message(problem);
  return problems.empty() ? 0 : 1;
}

std::string default_output(std::string input) {
  if (input == "-") throw UsageError("name the archive with -o");
  while (input.size() > 1 && input.ends_with('/')) input.pop_back();
  return input + ".bla";
}

output::pack::PackTotals pack(const query::SessionOptions& input, const std::string& path,
                              const output::pack::PackSettings& settings, Warnings& warnings) {
  refuse_to_overwrite(path, input);
  refuse_terminal(path);
  OutputFile file(path, StagedFile::Access::kPrivate);
  const auto totals = output::pack::pack(
      input, settings, [&](std::string_view bytes) { file.write(bytes); }, warnings);
  file.publish();
  return totals;
}

}  // namespace

int archive_command(Arguments arguments, Warnings& warnings) {
  constexpr uint64_t kHighestLevel = 19;
  query::SessionOptions input{.jobs = available_cores(), .on_progress = show_progress};
  output::pack::PackSettings settings;
  std::optional<std::string> named;
  std::string output;
  std::optional<std::string> folder;
  bool lists = false;
  bool quiet = false;

  Options options(kArchiveUsage);
  options.value("i,input", "FILE", "the recording (default: perf.data); - is standard input",
                [&](std::string_view path) { named = path; });
  options.value("o,output", "FILE", "the archive, or - for a pipe (default: INPUT.bla)", output);
  options.value("z,compression-level", "N", "from 1, the fastest, to 19, the smallest",
                [&](std::string_view text) { settings.level = number(text, 1, kHighestLevel); });
  options.value("time", "START,END", "only this window, with the call stacks at its start",
                [&](std::string_view text) { input.times = {std::string(text)}; });
  options.flag("all", "also the files that no sample fell in", settings.all_files);
  add_image_options(options, input);
  options.value("j,jobs", "N", "compress on N cores (default: all available)",
                [&](std::string_view text) { input.jobs = job_count(text); });
  options.flag("q,quiet", "no closing line", quiet);
  options.flag("l,list", "list what is in the archive FILE", lists);
  options.value("unpack", "DIR", "write what is in the archive FILE into this new folder",
                [&](std::string_view path) { folder = path; });
  const std::vector<std::string> rest = options.parse(arguments);
  if (rest.size() + named.has_value() > 1) throw UsageError("give one input, after the options");
  if (!rest.empty()) named = rest.front();
  if (lists + folder.has_value() + !output.empty() > 1) {
    throw UsageError("--list, --unpack and --output exclude each other");
  }

  for (const char* reading : {"list", "unpack"}) {
    options.exclude(reading, {"compression-level", "time", "all", "symfs", "vmlinux", "kallsyms"});
  }

  if (lists || folder) {
    const std::string path = named.value_or(default_output(input.source.path));
    if (folder) return unpack(path, *folder);
    write_output(output::pack::list(archive::Archive(open_archive(path))));
    return 0;
  }
  if (named) input.source.path = *named;
  // The default name may be that of the whole recording's archive.
  if (output.empty() && !input.times.empty()) throw UsageError("name the window's archive with -o");
  if (output.empty()) output = default_output(input.source.path);
  const auto [files, original_size, size] = pack(input, output, settings, warnings);
  hide_progress();
  if (!quiet) {
    print_message(fmt::format("packed the {} and {} into {} ({:.3f} MB, from {:.3f} MB)",
                              input.times.empty() ? "recording" : "window", counted(files, "file"),
                              output == "-" ? "standard output" : output, size / 1e6,
                              original_size / 1e6));
  }
  return 0;
}

}  // namespace branchline::cli
