#pragma once

#include <string>

namespace branchline::perfdata {

// Renames an earlier recording to PATH.old, in place of an older one still. A folder counts as a
// recording only if it holds nothing but a recording's files. Throws Error.
void keep_as_old(const std::string& path);

}  // namespace branchline::perfdata
