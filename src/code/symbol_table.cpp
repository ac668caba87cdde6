#include "code/symbol_table.h"

#include <algorithm>
#include <atomic>

#include "base/text.h"
#include "code/demangle.h"

namespace branchline::code {
namespace {

constexpr uint64_t kPageSize = 4096;
constexpr size_t kLongestPltName = 1023;  // perf cuts them here

size_t leading_underscores(std::string_view name) {
  return std::min(name.find_first_not_of('_'), name.size());
}

bool is_syscall_alias(std::string_view name) {
  return name.starts_with("SyS") || name.starts_with("compat_SyS");
}

}  // namespace

void SymbolTable::add(std::string_view name, uint64_t start, uint64_t size, Binding binding) {
  Item parent = 0;
  SymbolTree::Side side = SymbolTree::kLeft;
  for (Item item = tree_.root(); item != 0; item = tree_.child(item, side)) {
    parent = item;
    side = start < entries_[item].symbol.start ? SymbolTree::kLeft : SymbolTree::kRight;
  }
  entries_.push_back({{name, start, size}, binding, false, false});
  tree_.attach(parent, side);
}

void SymbolTable::add_plt_entry(std::string_view callee, uint64_t start, uint64_t size) {
  add(callee, start, size, Binding::kGlobal);
  entries_.back().plt = true;
}

// Which of two names for one address to show.
bool SymbolTable::is_better(const Entry& later, const Entry& earlier) const {
  if ((later.symbol.size == 0) != (earlier.symbol.size == 0)) return later.symbol.size != 0;
  if (later.binding != earlier.binding) return later.binding > earlier.binding;
  if (later.symbol.name == earlier.symbol.name) return is_syscall_alias(earlier.symbol.name);
  const auto shown = [&](std::string_view name) {
    return demangle_ ? demangle(name) : std::string(name);
  };
  const std::string challenger = shown(later.symbol.name);
  const std::string holder = shown(earlier.symbol.name);
  if (leading_underscores(challenger) != leading_underscores(holder)) {
    return leading_underscores(challenger) < leading_underscores(holder);
  }
  if (challenger.size() != holder.size()) return challenger.size() > holder.size();
  return is_syscall_alias(holder);
}

void SymbolTable::tidy() {
  std::vector<Item> order;
  order.reserve(entries_.size());
  for (Item item = tree_.first(); item != 0; item = tree_.next(item)) order.push_back(item);

  for (size_t i = 0; i < order.size(); ++i) {
    Symbol& symbol = entries_[order[i]].symbol;
    if (symbol.size != 0) continue;
    const uint64_t end_of_next_page = (symbol.start + 2 * kPageSize - 1) / kPageSize * kPageSize;
    const bool last = i + 1 == order.size();
    symbol.size = (last ? end_of_next_page : entries_[order[i + 1]].symbol.start) - symbol.start;
  }

  Item best = 0;
  for (const Item item : order) {
    if (best == 0 || entries_[item].symbol.start != entries_[best].symbol.start) {
      best = item;
    } else if (is_better(entries_[item], entries_[best])) {
      tree_.erase(best);
      best = item;
    } else {
      tree_.erase(item);
    }
  }
}

const Symbol& SymbolTable::named(Item item) const {
  Entry& entry = entries_[item];
  const std::atomic_ref done(entry.named);
  if (done.load(std::memory_order_acquire)) return entry.symbol;

  const std::lock_guard lock(names_mutex_);
  if (done.load(std::memory_order_relaxed)) return entry.symbol;
  std::string name = demangle_ ? demangle(entry.symbol.name) : std::string(entry.symbol.name);
  if (entry.plt) name = (name + "@plt").substr(0, kLongestPltName);
  entry.symbol.name = names_.emplace_back(printable(name));
  done.store(true, std::memory_order_release);
  return entry.symbol;
}

const Symbol* SymbolTable::find(uint64_t position) const {
  for (Item item = tree_.root(); item != 0;) {
    const Symbol& symbol = entries_[item].symbol;
    if (position < symbol.start) {
      item = tree_.child(item, SymbolTree::kLeft);
    } else if (position - symbol.start >= std::max<uint64_t>(symbol.size, 1)) {
      item = tree_.child(item, SymbolTree::kRight);
    } else {
      return &named(item);
    }
  }
  return nullptr;
}

const Symbol* SymbolTable::find_named(std::string_view name) const {
  for (Item item = tree_.first(); item != 0; item = tree_.next(item)) {
    if (const Symbol& symbol = named(item); symbol.name == name) return &symbol;
  }
  return nullptr;
}

}  // namespace branchline::code
