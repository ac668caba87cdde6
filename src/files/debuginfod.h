#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Files by build ID from the servers in $DEBUGINFOD_URLS, through elfutils' client and its cache.
// Safe to use from any thread.
namespace branchline::files::debuginfod {

enum class Kind { kExecutable, kDebugInfo };

// The path of the downloaded file, or empty. Nothing is loaded or sent unless the variable is set.
std::string fetch(Kind kind, std::string_view build_id);

// What fetch() has been asked for in vain so far.
using Question = std::pair<Kind, std::string>;
std::vector<Question> unanswered();

// For a message about a file that was not found. Empty if the variable is not set.
std::string_view remark();

}  // namespace branchline::files::debuginfod
