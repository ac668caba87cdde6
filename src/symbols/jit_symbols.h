#pragma once

#include <string>
#include <vector>

#include "history/history.h"
#include "symbols/image.h"
#include "symbols/source_lines.h"
#include "symbols/symbol_table.h"

namespace branchline::symbols {

// The names of generated code, from a jitdump or a perf map. Returns a warning, or nothing.
std::string load_jit_symbols(const history::File& file, const files::ImageOptions& options,
                             SymbolTable& table);

// By offset in a jitdump.
std::vector<LineRow> read_jit_lines(Bytes dump);

}  // namespace branchline::symbols
