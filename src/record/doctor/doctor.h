#pragma once

#include <functional>
#include <string>

namespace branchline::record::doctor {

// Says whether this machine can trace, or why not, and tries what it can. The report goes to
// `print` piece by piece, so that a trial that brings the machine down is its last line.
// With `keep`, the trials' files stay in that new folder. True if some hardware works and none
// fails.
bool examine(const std::string& keep, const std::function<void(const std::string&)>& print);

}  // namespace branchline::record::doctor
