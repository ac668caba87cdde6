#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>

#include "history/history.h"
#include "query/calls/roles.h"
#include "symbols/function_table.h"
#include "symbols/image.h"
#include "symbols/namesakes.h"
#include "symbols/source_line.h"

namespace branchline::query::calls {

// There is one object for each function of each file: see symbols::FunctionTable. The inlined
// copies of a function share its object, or have one of their own if no single function is theirs.
struct Function {
  using Role = calls::Role;

  std::string name;  // printable; see Functions::tell_apart()
  uint32_t index;    // dense, but in no fixed order
  Role role;
  mutable bool shown = false;  // whether an observer has been told of it
  mutable bool is_singled_out = false;
  mutable uint32_t noted_at = 0;  // see Tracker::take_entered()

  symbols::Identity identity;                                // without an image, unless it is code
  const symbols::FunctionTable::Function* symbol = nullptr;  // null if it is only inlined
  std::string bare_name;
  std::optional<uint64_t> position;  // in its image, where it was first met; see Functions::at()

  bool is_code() const { return role < Role::kKernel; }
  bool is_on_cpu() const { return role < Role::kOffCpu; }
  // Asks the workers to leave its calls out of their subtrees from now on. That only saves time.
  void single_out() const {
    std::atomic_ref(is_singled_out).store(true, std::memory_order_relaxed);
  }
  bool stands_out() const {
    return std::atomic_ref(is_singled_out).load(std::memory_order_relaxed);
  }
};

// A function's code, or one part of it, at the addresses where it is loaded.
struct Extent {
  const Function* function = nullptr;
  uint64_t start = 0;
  uint32_t size = 0;
  bool starts_function = false;

  bool covers(uint64_t address) const { return address - start < size; }
};

// One copy of an inlined function.
struct Inlined {
  const Function* function;
  const Inlined* outer;
  uint32_t depth;  // 1 if `outer` is null
  // GCC splits a function in two, and may then inline the second part into the first again.
  bool is_split_part;
  std::string_view call_file;  // not yet printable
  uint32_t call_line;
};

// What DWARF says of an instruction. Equal values share one object.
struct Origin {
  const Inlined* inlined;
  std::string_view file;  // not yet printable
  uint32_t line;

  // For InlinePasses:
  bool decides;      // it is a call, or a branch with several targets
  uint64_t block;    // the position of the next branch
  uint64_t entries;  // by depth, a bit for each copy whose entry point this is

  bool is_entry_of(const Inlined& copy) const {
    return copy.depth < 64 && (entries >> copy.depth & 1) != 0;
  }
  auto operator<=>(const Origin&) const = default;
};

// Divides all code into functions, by symbols and, where those are stripped, by unwind tables.
// Safe to use from any thread, under one lock: cache the answers.
class Functions {
 public:
  Functions(symbols::ImageStore& images, uint64_t kernel_start);

  const Function& named(std::string_view name, Function::Role role);
  const Function& at(const history::File& file, uint64_t position);
  Extent extent_at(const history::Memory& memory, uint64_t address);
  const Origin& origin_at(const history::Memory& memory, uint64_t address, bool inlined, bool line);
  // Where an exception lands if the call before `return_address` throws it; 0 if it passes by.
  uint64_t landing_pad(const history::Memory& memory, uint64_t return_address);
  // The function or the PLT stub at an address; null if there is none.
  const symbols::SymbolTable::Entry* symbol_at(const history::Memory& memory,
                                               uint64_t address) const;

  // A number that Function::noted_at has never had. For the main thread.
  uint32_t next_stamp() { return ++stamps_; }
  void forget_shown();
  // Gives distinct names to the namesakes among those that were shown. No other thread may be
  // reading names.
  void tell_apart();

 private:
  struct MappedAddress {
    history::Mapping mapping;
    const symbols::Image* image;  // null if nothing is mapped
    uint64_t position;
  };

  MappedAddress place_of(const history::Memory& memory, uint64_t address) const;
  Function& add(std::string_view name, Function::Role role);
  const Function& made_up(std::string_view name, Function::Role role);
  Function& function_of(const symbols::Image& image,
                        const symbols::FunctionTable::Function* symbol);
  const Function& met_at(const symbols::Image& image,
                         const symbols::FunctionTable::Function* symbol, uint64_t position);
  const Function& function_of(const symbols::Image& image, const symbols::SourceFrame& frame);
  const Inlined* copy_of(const symbols::Image& image, std::span<const symbols::SourceFrame> frames,
                         const Inlined* outer);

  symbols::ImageStore& images_;
  uint64_t kernel_start_;
  std::mutex mutex_;
  std::deque<Function> functions_;  // by index
  // A name that we make up, such as "[gap]", may also be that of real code.
  std::map<Function::Role, std::unordered_map<std::string_view, const Function*>> by_name_;
  std::map<std::pair<const symbols::Image*, const symbols::Symbol*>, Function*> by_symbol_;
  // By name, and by the file and line of the declaration.
  std::map<std::tuple<const symbols::Image*, std::string_view, std::string_view, uint32_t>,
           const Function*>
      by_source_;
  std::map<std::tuple<const symbols::Image*, const Inlined*, uint64_t>, Inlined>
      inlined_;  // by copy
  std::set<Origin> origins_;
  uint32_t stamps_ = 0;
};

}  // namespace branchline::query::calls
