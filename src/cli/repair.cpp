#include "perf_compat/repair/repair.h"

#include <string>

#include "base/error.h"
#include "base/staged_file.h"
#include "base/wording.h"
#include "cli/commands.h"
#include "cli/output_file.h"
#include "cli/terminal.h"

namespace branchline::cli {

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
  StagedFile file(output, StagedFile::Access::kPrivate);
  perfdata::Writer writer(file.path(), output);
  const auto [records, trace_bytes] = perf_compat::repair::repair(recording, writer, warnings);
  file.publish();
  print_message(fmt::format("wrote {} and {} of trace to {}", counted(records, "record"),
                            counted(trace_bytes, "byte"), output));
  if (!recording.kcore_dir().empty()) {
    print_message(fmt::format("for the kernel's code, name it 'data' in a folder with a copy of {}",
                              recording.kcore_dir()));
  }
  return 0;
}

}  // namespace branchline::cli
