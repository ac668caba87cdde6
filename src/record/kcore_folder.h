#pragma once

#include <string>

namespace branchline::record {

// Makes the folder of a recording with --kcore, laid out as perf's, and copies the running kernel
// into it. Returns the path for the records. An earlier recording is kept as FOLDER.old.
std::string make_kcore_folder(const std::string& folder);

}  // namespace branchline::record
