#pragma once

#include <vector>

#include "history/history.h"
#include "input/source.h"

namespace branchline::output::pack {

struct NeededFile {
  const history::File* file;
  bool is_code;  // and not only mapped as data
};

// The files that a command could look into, in the order in which the recording first names them.
// Samples need those that one of their addresses falls in. Trace, and copies of stacks, may lead
// anywhere, and so need all; as does `all`.
std::vector<NeededFile> needed_files(const input::Source& source, bool all);

}  // namespace branchline::output::pack
