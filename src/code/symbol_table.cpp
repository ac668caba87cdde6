#include "code/symbol_table.h"

#include <elf.h>

#include <algorithm>
#include <atomic>
#include <utility>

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
  constexpr uint8_t kElfBindings[] = {STB_WEAK, STB_LOCAL, STB_GLOBAL};
  const Symbol symbol{name, start, size, kElfBindings[static_cast<size_t>(binding)]};
  entries_.push_back({symbol, binding, false, false});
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

// The tree's shape depends on the order of insertion, but a search from the root for each symbol
// would miss the cache at every step. One sort gives the neighbours that each would have found.
void SymbolTable::index() {
  const Item first_new = tree_.items() + 1;
  if (first_new == entries_.size()) return;
  std::vector<std::pair<uint64_t, Item>> starts;
  starts.reserve(entries_.size());
  for (const Item item : order_) starts.emplace_back(entries_[item].symbol.start, item);
  for (Item item = first_new; item < entries_.size(); ++item) {
    starts.emplace_back(entries_[item].symbol.start, item);
  }
  const auto added = starts.begin() + order_.size();
  if (!std::is_sorted(added, starts.end())) std::sort(added, starts.end());
  std::vector<std::pair<uint64_t, Item>> merged(starts.size());
  std::merge(starts.begin(), added, added, starts.end(), merged.begin());

  struct Neighbours {
    Item before = 0;
    Item after = 0;
  };
  std::vector<Neighbours> list(entries_.size());
  order_.clear();
  for (const auto& [start, item] : merged) {
    list[item].before = order_.empty() ? 0 : order_.back();
    list[list[item].before].after = item;
    order_.push_back(item);
  }
  // Unlinked from the newest on, each keeps the neighbours it had among those added before it.
  for (Item item = entries_.size() - 1; item >= first_new; --item) {
    list[list[item].before].after = list[item].after;
    list[list[item].after].before = list[item].before;
  }
  for (Item item = first_new; item < entries_.size(); ++item) {
    tree_.insert(list[item].before, list[item].after);
  }
}

void SymbolTable::tidy() {
  index();
  const std::vector<Item> order = std::exchange(order_, {});

  for (size_t i = 0; i < order.size(); ++i) {
    Symbol& symbol = entries_[order[i]].symbol;
    if (symbol.size != 0) continue;
    const uint64_t end_of_next_page = (symbol.start + 2 * kPageSize - 1) / kPageSize * kPageSize;
    const bool last = i + 1 == order.size();
    symbol.size = (last ? end_of_next_page : entries_[order[i + 1]].symbol.start) - symbol.start;
  }

  for (const Item item : order) {
    if (order_.empty() || entries_[item].symbol.start != entries_[order_.back()].symbol.start) {
      order_.push_back(item);
    } else if (is_better(entries_[item], entries_[order_.back()])) {
      tree_.erase(std::exchange(order_.back(), item));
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

std::vector<std::pair<uint64_t, uint64_t>> SymbolTable::extents() const {
  std::vector<std::pair<uint64_t, uint64_t>> extents;
  extents.reserve(order_.size());
  for (const Item item : order_) {
    extents.emplace_back(entries_[item].symbol.start, entries_[item].symbol.size);
  }
  return extents;
}

const Symbol* SymbolTable::find(uint64_t position, uint64_t* reach) const {
  const auto limit = [reach](uint64_t count) {
    if (reach != nullptr) *reach = std::min(*reach, count);
  };
  for (Item item = tree_.root(); item != 0;) {
    const Symbol& symbol = entries_[item].symbol;
    const uint64_t size = std::max<uint64_t>(symbol.size, 1);
    if (position < symbol.start) {
      limit(symbol.start - position);
      item = tree_.child(item, SymbolTree::kLeft);
    } else if (position - symbol.start >= size) {
      item = tree_.child(item, SymbolTree::kRight);
    } else {
      limit(size - (position - symbol.start));
      return &named(item);
    }
  }
  return nullptr;
}

const Symbol* SymbolTable::find_named(std::string_view name) const {
  for (const Item item : order_) {
    if (const Symbol& symbol = named(item); symbol.name == name) return &symbol;
  }
  return nullptr;
}

}  // namespace branchline::code
