#pragma once

#include <string>
#include <vector>

#include "code/image.h"
#include "code/source_lines.h"
#include "code/symbol_table.h"
#include "history/history.h"

namespace branchline::code {

// The names of generated code, from a jitdump or a perf map. Returns a warning, or nothing.
std::string load_jit_symbols(const history::File& file, const ImageOptions& options,
                             SymbolTable& table);

// By offset in a jitdump.
std::vector<LineRow> read_jit_lines(Bytes dump);

}  // namespace branchline::code
