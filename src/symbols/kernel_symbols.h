#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "base/contents.h"
#include "history/history.h"
#include "symbols/image.h"
#include "symbols/symbol_table.h"

namespace branchline::symbols {

class Finder;

// Looks for the symbols of the kernel and its modules. Safe to use from any thread.
class KernelSymbols {
 public:
  // Both must outlive it.
  KernelSymbols(const Finder& finder, const files::ImageOptions& options)
      : finder_(finder), options_(options) {}

  // Returns a warning about their source, or nothing.
  std::string load(const history::File& file, SymbolTable& table) const;

 private:
  std::shared_ptr<const Contents> find_kallsyms(const history::File& kernel) const;
  std::string load_kallsyms(const history::File& file, const history::File& kernel,
                            SymbolTable& table) const;
  std::string load_kernel(const history::File& file, SymbolTable& table) const;
  void load_module(const history::File& file, SymbolTable& table) const;

  const Finder& finder_;
  const files::ImageOptions& options_;
  // The kernel is slow to produce its kallsyms, and each module needs it.
  mutable std::once_flag kallsyms_once_;
  mutable std::shared_ptr<const Contents> kallsyms_;
};

constexpr const char* kKernelNotes = "/sys/kernel/notes";

// The raw build ID in a file of ELF notes, as the kernel has for itself and each module. Empty if
// there is none.
std::string build_id_in_notes(const std::string& path);

// Whether this machine runs a kernel with that build ID. An empty one fits any.
bool is_running_kernel(std::string_view build_id);

}  // namespace branchline::symbols
