#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "code/binary.h"
#include "code/symbol_table.h"
#include "history/history.h"

// Each fills a table whose names point into what it was given.
namespace branchline::code {

// By file offset. `names` has the symbol table, and `layout` is the file that ran. They differ if
// the symbols were split off into a debug file.
void read_program_symbols(const Binary& names, const Binary& layout, SymbolTable& table);

// The same from MiniDebugInfo, which leaves out what the dynamic table has.
void read_embedded_symbols(const Binary& names, const Binary& layout, SymbolTable& table);

bool is_go(const Binary& binary);
// By file offset, from the table that a Go program keeps for its own use, if there is one.
void read_go_symbols(const Binary& binary, SymbolTable& table);

// How far above its link address the kernel ran.
uint64_t kernel_relocation(const Binary& vmlinux, const history::File& kernel);

// By address, as the kernel ran.
void read_vmlinux_symbols(const Binary& vmlinux, uint64_t relocation, SymbolTable& table);

// By address, for the text section of a module that was loaded at `start`.
void read_module_symbols(const Binary& module, uint64_t start, SymbolTable& table);

// The readers of text return what is wrong with it, to follow its name in a message, or nothing.

// By address. `file` is the kernel or one of its modules. A kernel with a kcore gets the symbols of
// its modules too.
std::string read_kallsyms(std::string_view text, const history::File& file, SymbolTable& table);

// By address, from the "START SIZE NAME" lines that JIT compilers write.
std::string read_perf_map(std::string_view text, SymbolTable& table);

}  // namespace branchline::code
