#pragma once

#include <string>

#include "code/image.h"
#include "code/symbol_table.h"
#include "history/history.h"

namespace branchline::code {

// The names of generated code, from a jitdump or a perf map. Returns a warning, or nothing.
std::string load_jit_symbols(const history::File& file, const ImageOptions& options,
                             SymbolTable& table);

}  // namespace branchline::code
