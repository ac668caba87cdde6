#pragma once

#include <vector>

#include "engine/source.h"
#include "history/history.h"

namespace branchline::output::archive {

struct NeededFile {
  const history::File* file;
  bool is_code;  // and not only mapped as data
};

// The files that a command could look into, in the order in which the recording first names them.
// Samples need those that one of their addresses falls in. Trace, and copies of stacks, may lead
// anywhere, and so need all; as does `all`.
std::vector<NeededFile> needed_files(const engine::Source& source, bool all);

}  // namespace branchline::output::archive
