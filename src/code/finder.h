#pragma once

#include <memory>
#include <string>
#include <vector>

#include "code/binary.h"
#include "code/image.h"
#include "code/kernel_symbols.h"
#include "code/symbol_table.h"
#include "history/history.h"

namespace branchline::code {

// Looks for a recorded file's code and symbols in the places where perf does, in the same order.
// A file with another build ID is passed over. Safe to use from any thread.
class Finder {
 public:
  // Throws Error if a file or folder that the options name cannot be read.
  explicit Finder(ImageOptions options);

  // Null if there is none.
  std::unique_ptr<Binary> find_code(const history::File& file) const;
  // Never null, but empty if there are none. `remark` gets what is wrong with their source.
  std::unique_ptr<SymbolTable> find_symbols(const history::File& file, std::string& remark) const;
  // The first file with line tables, among those that may hold the symbols. Null if there is none.
  std::unique_ptr<Binary> find_dwarf(const history::File& file) const;
  // What to tell the user once find_code() has failed.
  std::string explain(const history::File& file) const;

 private:
  std::string cached(const std::string& build_id, std::string_view kind) const;
  std::vector<std::string> code_paths(const history::File& file) const;
  std::vector<std::string> symbol_paths(const history::File& file, const std::string& build_id,
                                        const std::string& debug_link) const;
  void load_program(const history::File& file, SymbolTable& table) const;

  ImageOptions options_;
  std::string cache_;  // perf's build-ID cache
  KernelSymbols kernel_symbols_{*this, options_, cache_};
};

}  // namespace branchline::code
