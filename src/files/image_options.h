#pragma once

#include <string>
#include <vector>

#include "files/origin.h"
#include "files/provider.h"

namespace branchline::files {

struct ImageOptions {
  std::string symfs;     // a folder that stands for the recorded machine's root
  std::string kallsyms;  // a copy of the recorded machine's /proc/kallsyms
  std::string vmlinux;
  bool demangle = true;
  // Each stands in for a file that is not found, if it has that file's build ID or else its name.
  std::vector<std::string> spare_binaries;
  FileProvider provider;
  Origin origin;
};

}  // namespace branchline::files
