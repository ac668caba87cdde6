#pragma once

#include <string>
#include <vector>

#include "query/code/annotation.h"

namespace branchline::query::diff {

// For each of an annotation's lines, what its code does: operations, constants and callees, sorted.
// Left out is what a change elsewhere would move: registers, addresses, stack slots and padding.
std::vector<std::vector<std::string>> code_of_lines(const code::Annotation& annotation,
                                                    const code::FunctionCounts& function);

}  // namespace branchline::query::diff
