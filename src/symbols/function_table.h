#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "symbols/symbol_table.h"
#include "symbols/unwind_table.h"

namespace branchline::symbols {

class Image;

// Divides an image into functions. A function is a symbol with the parts that the compiler split
// off it. Where symbols are stripped, it is an entry of the unwind table, named FILE+OFFSET.
// Positions are those of Symbol::start. Safe to use from any thread.
class FunctionTable {
 public:
  // There is one object for each function.
  using Function = SymbolTable::Entry;

  // Positions that are in one function, or in none. The answer is the same for each of them.
  struct Part {
    const Function* function;
    uint64_t start;
    uint64_t end;
  };

  explicit FunctionTable(const Image& image);

  Part at(uint64_t position) const;
  // The whole section of the PLT that has this position, if one has.
  std::optional<Part> stubs_at(uint64_t position) const;
  // Where an exception lands if the call that covers `position` throws it.
  std::optional<uint64_t> landing_pad(uint64_t position) const;

  // The functions that DWARF may know by this name.
  std::vector<const Function*> named(std::string_view name) const;
  // The functions whose addresses an ifunc's resolver takes. It returns one of them.
  std::vector<const Function*> choices_of(const SymbolTable::Entry& ifunc) const;

 private:
  const UnwindTable* unwinding() const;
  Part by_unwinding(uint64_t position, Part guess) const;
  const Function* function_of(const UnwindTable::Entry& entry) const;
  std::vector<const Function*> starting_at(std::vector<uint64_t> starts) const;
  const Function* whole_of(const Function& symbol) const;
  void join_split_parts() const;

  const Image& image_;
  const SymbolTable& symbols_;
  std::unique_ptr<files::Binary> binary_;  // null for the kernel, or if the file is missing

  mutable std::once_flag unwinding_once_;
  mutable std::optional<UnwindTable> unwinding_;
  mutable std::once_flag wholes_once_;
  mutable std::unordered_map<uint64_t, uint64_t> wholes_;  // by the start of a split part
  mutable std::once_flag starts_once_;
  mutable std::unordered_multimap<size_t, uint64_t> starts_;  // by the hash of a name

  struct Unnamed {
    std::string name;
    Function function;
  };
  mutable std::mutex mutex_;
  mutable std::map<uint64_t, Unnamed> unnamed_;  // by start
};

}  // namespace branchline::symbols
