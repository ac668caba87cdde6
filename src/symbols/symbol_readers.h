#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "files/binary.h"
#include "history/history.h"
#include "symbols/symbol_table.h"

// Each fills a table whose names point into what it was given.
namespace branchline::symbols {

// By file offset. `names` has the symbol table, and `layout` is the file that ran. They differ if
// the symbols were split off into a debug file.
void read_program_symbols(const files::Binary& names, const files::Binary& layout,
                          SymbolTable& table);

// The same from MiniDebugInfo, which leaves out what the dynamic table has.
void read_embedded_symbols(const files::Binary& names, const files::Binary& layout,
                           SymbolTable& table);

bool is_go(const files::Binary& binary);
// By file offset, from the table that a Go program keeps for its own use, if there is one.
void read_go_symbols(const files::Binary& binary, SymbolTable& table);

// How far above its link address the kernel ran.
uint64_t kernel_relocation(const files::Binary& vmlinux, const history::File& kernel);

// By address, as the kernel ran.
void read_vmlinux_symbols(const files::Binary& vmlinux, uint64_t relocation, SymbolTable& table);

// By address, for the text section of a module that was loaded at `start`.
void read_module_symbols(const files::Binary& module, uint64_t start, SymbolTable& table);

// The readers of text return what is wrong with it, to follow its name in a message, or nothing.

// By address. `file` is the kernel or one of its modules. A kernel with a kcore gets the symbols of
// its modules too.
std::string read_kallsyms(std::string_view text, const history::File& file, SymbolTable& table);

// By address, from the "START SIZE NAME" lines that JIT compilers write.
std::string read_perf_map(std::string_view text, SymbolTable& table);

}  // namespace branchline::symbols
