#pragma once

#include <string>

#include "base/bytes.h"
#include "perfdata/writer.h"

namespace branchline::perfdata {

struct KernelCopy {
  Bytes kcore;
  Bytes kallsyms;
  Bytes modules;
};

// Starts a recording that is a folder: `data`, and the kernel's files in `kcore_dir`. An earlier
// recording is moved aside by a Backup. Throws Error.
Writer make_kernel_folder(const std::string& folder, const KernelCopy& kernel);

}  // namespace branchline::perfdata
