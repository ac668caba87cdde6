#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "code/symbol.h"
#include "code/symbol_tree.h"

namespace branchline::code {

// The symbols of one image. One thread fills it, then any number may search it.
// A name is demangled only when its symbol is first found.
class SymbolTable {
 public:
  enum class Binding : uint8_t { kWeak, kLocal, kGlobal };  // from least to most preferred

  explicit SymbolTable(bool demangle = false) : demangle_(demangle) {}

  // `name` must outlive the table, or lie in something given to keep().
  void add(std::string_view name, uint64_t start, uint64_t size, Binding binding);
  void add_plt_entry(std::string_view callee, uint64_t start, uint64_t size);
  void keep(std::shared_ptr<const void> storage) { storage_.push_back(std::move(storage)); }

  // Stretches symbols without a size to the next one, then keeps one symbol for each start.
  void tidy();

  // Makes the symbols that were added so far searchable.
  void index();

  bool empty() const { return entries_.size() == 1; }
  // Lowers `reach`, if given, to a number of positions from this one on that have the same answer.
  const Symbol* find(uint64_t position, uint64_t* reach = nullptr) const;
  // The start and size of each symbol, by start.
  std::vector<std::pair<uint64_t, uint64_t>> extents() const;
  const Symbol* find_named(std::string_view name) const;

 private:
  using Item = SymbolTree::Item;

  struct Entry {
    Symbol symbol;
    Binding binding;
    bool plt;
    bool named;  // whether `symbol.name` has its final form
  };

  bool is_better(const Entry& later, const Entry& earlier) const;
  const Symbol& named(Item item) const;

  bool demangle_;
  SymbolTree tree_;
  std::vector<Item> order_;  // the tree's items by start
  std::vector<std::shared_ptr<const void>> storage_;
  mutable std::vector<Entry> entries_ = std::vector<Entry>(1);  // by item
  mutable std::mutex names_mutex_;
  mutable std::deque<std::string> names_;
};

}  // namespace branchline::code
