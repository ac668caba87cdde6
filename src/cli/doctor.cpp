#include "record/doctor/doctor.h"

#include "cli/commands.h"
#include "cli/terminal.h"

namespace branchline::cli {

int doctor_command(Arguments arguments, Warnings& /*warnings*/) {
  std::string keep;
  Options options(
      "usage: branchline doctor [OPTIONS]\n\n"
      "Says whether this machine can trace, and if not, why and what to change. Where it can, it\n"
      "records a known program in each mode and checks what is decoded. The exit status is 0 if\n"
      "some trace hardware works and none fails, and 1 otherwise.");
  options.value("keep", "DIR", "leave the program and its recordings in this new folder", keep);
  options.parse_all(arguments);
  return record::doctor::examine(keep, [](const std::string& text) { write_output(text); }) ? 0 : 1;
}

}  // namespace branchline::cli
