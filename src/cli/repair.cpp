#include "perf_compat/repair/repair.h"

#include <memory>
#include <string>
#include <vector>

#include "base/contents.h"
#include "base/error.h"
#include "base/links.h"
#include "base/staged_file.h"
#include "base/wording.h"
#include "cli/commands.h"
#include "cli/output_file.h"
#include "cli/terminal.h"
#include "perfdata/kernel_folder.h"

namespace branchline::cli {
namespace {

using perf_compat::repair::Salvage;

Salvage repair_as_file(const perfdata::Recording& recording, const std::string& output,
                       Warnings& warnings) {
  StagedFile file(output, StagedFile::Access::kPrivate);
  perfdata::Writer writer(file.path(), output);
  const Salvage salvage = perf_compat::repair::repair(recording, writer, warnings);
  file.publish();
  return salvage;
}

// An earlier folder of that name becomes NAME.old, and replaces the one that was.
void refuse_to_move_aside(const std::string& output, const std::string& input) {
  const std::string name = output.substr(0, output.find_last_not_of('/') + 1);
  for (const std::string& path : {name, name + ".old"}) {
    if (is_same_file(path, input)) {
      throw UsageError("{} is the input, and would be replaced; name another folder with -o", path);
    }
  }
}

Salvage repair_as_folder(const perfdata::Recording& recording, const std::string& output,
                         Warnings& warnings) {
  std::vector<std::shared_ptr<const Contents>> files;
  const auto bytes_of = [&](const char* name) {
    const auto& file = files.emplace_back(Contents::open_stored(recording.kcore_dir() + name));
    if (file != nullptr) return file->bytes();
    warnings.add(recording.kcore_dir() + name + " cannot be read, so its copy is empty");
    return Bytes();
  };
  perfdata::Writer writer = perfdata::make_kernel_folder(
      output, {bytes_of("/kcore"), bytes_of("/kallsyms"), bytes_of("/modules")});
  return perf_compat::repair::repair(recording, writer, warnings);
}

}  // namespace

int repair_command(Arguments arguments, Warnings& warnings) {
  std::string input = "perf.data";
  std::string output;
  Options options{
      "usage: branchline repair [-i FILE] -o FILE\n\n"
      "Copies what is intact of a cut or unfinished recording into a file that perf reads too."};
  options.value("i,input", "FILE", "the recording (default: perf.data); - is standard input",
                input);
  options.flag("f,force", "accepted for perf's sake; any readable file is read", [] {});
  options.value("o,output", "FILE", "the copy", output);
  options.parse_all(arguments);
  if (output.empty() || output == "-") throw UsageError("name a file for the copy with -o");
  refuse_to_overwrite(output, input);

  const perfdata::Recording recording(input, warnings);
  const bool is_folder = !recording.kcore_dir().empty();
  if (is_folder) refuse_to_move_aside(output, input);
  const auto [records, trace_bytes] =
      (is_folder ? repair_as_folder : repair_as_file)(recording, output, warnings);
  print_message(fmt::format("wrote {} and {} of trace to {}", counted(records, "record"),
                            counted(trace_bytes, "byte"), output));
  return 0;
}

}  // namespace branchline::cli
