#pragma once

// A compiler may copy a statement onto several paths, as when it threads jumps or versions a loop.
// All copies have one line and column, but so have the statements of a macro. Those follow the
// macro's first, so only the copies that can be reached without passing another are added up.

#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <utility>

#include "output/profile/line_counts.h"

namespace branchline::output::profile {

using FileAndLine = std::pair<std::string_view, uint32_t>;

// How often each line with such a statement ran at least. `rows` are those of one function. Only
// calls, branches and `marks` are counted, since other instructions may have been moved.
std::map<FileAndLine, uint64_t> count_duplicated(const Executed& executed,
                                                 std::span<const symbols::LineRow> rows,
                                                 std::span<const FunctionCounts::Mark> marks);

}  // namespace branchline::output::profile
