#include "cli/commands.h"
#include "cli/terminal.h"
#include "perf_compat/build_ids/build_ids.h"

namespace branchline::cli {

int buildid_list_command(Arguments arguments, Warnings& warnings) {
  std::string input = "perf.data";
  bool only_hit = false;
  bool kernel = false;
  Options options{
      "usage: branchline buildid-list [OPTIONS]\n\n"
      "Lists the build IDs of the files that a recording refers to."};
  options.value("i,input", "FILE", "the recording, or an ELF file (default: perf.data)", input);
  options.flag("f,force", "accepted for perf's sake; any readable file is read", [] {});
  options.flag("H,with-hits", "only the files that samples fell in", only_hit);
  options.flag("k,kernel", "the running kernel's instead", kernel);
  options.parse_all(arguments);
  options.exclude("kernel", {"input", "with-hits"});
  write_output(kernel ? perf_compat::kernel_build_id()
                      : perf_compat::list_build_ids(input, only_hit, warnings));
  return 0;
}

}  // namespace branchline::cli
