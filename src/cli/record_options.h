#pragma once

#include <string>

#include "base/warnings.h"
#include "cli/options.h"
#include "record/settings.h"

namespace branchline::cli {

// What to record and how, for any command that records.
struct RecordOptions {
  record::Settings settings;
  bool emulate = false;
  bool noise = false;
  std::string sysroot;
  bool quiet = false;
  int verbosity = 0;

  void add_to(Options& options);
  // Call it once the options are parsed and `settings.command` is set. Throws UsageError.
  void check();
  // Chooses the event if there is none. True if it is for the emulator, not for the kernel.
  bool choose_source(Warnings& warnings);
};

}  // namespace branchline::cli
