#pragma once

#include <string>

#include "perfdata/writer.h"

namespace branchline::record {

// Makes the folder of a recording with --kcore, laid out as perf's, and copies the running kernel
// into it. Returns the writer of the records. An earlier recording is kept as FOLDER.old.
perfdata::Writer make_kcore_folder(const std::string& folder);

}  // namespace branchline::record
