#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "files/binary.h"
#include "files/search_paths.h"
#include "history/history.h"
#include "symbols/image.h"
#include "symbols/kernel_symbols.h"
#include "symbols/symbol_table.h"

namespace branchline::symbols {

// Gets a recorded file's code, symbols and source lines: from the archive, from this machine, or
// from a debuginfod server. A file that cannot be the one that ran is never used. Safe to use from
// any thread.
class Finder {
 public:
  // Throws Error if a file or folder that the options name cannot be read.
  explicit Finder(files::ImageOptions options);

  const files::ImageOptions& options() const { return options_; }

  // Null if there is none.
  std::unique_ptr<files::Binary> find_code(const history::File& file) const;
  // Never null, but empty if there are none. `remark` gets what is wrong with their source, and
  // `symbol_file` what find_symbol_file() gave.
  std::unique_ptr<SymbolTable> find_symbols(
      const history::File& file, std::string& remark,
      std::shared_ptr<const files::Binary>& symbol_file) const;
  // A program's debug file with symbols. Null if there is none.
  std::unique_ptr<files::Binary> find_symbol_file(const history::File& file,
                                                  const files::Binary* code) const;
  // The first file with line tables, among those that may hold the symbols. Null if there is none.
  std::unique_ptr<files::Binary> find_dwarf(const history::File& file) const;
  // What dwz has moved out of that file, which may be null. Null if there is none.
  std::unique_ptr<files::Binary> find_shared_dwarf(const files::Binary* dwarf) const;
  // What to tell the user once find_code() has failed.
  std::string explain(const history::File& file) const;

 private:
  struct Code {
    std::unique_ptr<files::Binary> binary;
    std::string_view objection;  // to the file that was found in its place
  };

  Code seek_code(const history::File& file) const;
  bool has_foreign_symbols(const history::File& kernel) const;
  bool is_named(const history::File& file) const;
  files::SearchPaths::Found search_for_code(const history::File& file) const;
  std::unique_ptr<files::Binary> find_debug_file(std::string_view role, const history::File& file,
                                                 const files::Binary* code,
                                                 files::SearchPaths::Test test) const;
  // Returns a remark, if there is one.
  std::string load_program(const history::File& file, SymbolTable& table,
                           std::shared_ptr<const files::Binary>& symbol_file) const;

  files::ImageOptions options_;
  files::SearchPaths search_paths_;
  KernelSymbols kernel_symbols_{*this, options_};
};

}  // namespace branchline::symbols
