#include "symbols/symbol_table.h"

#include <elf.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/text.h"
#include "symbols/demangle.h"

namespace branchline::symbols {
namespace {

constexpr uint64_t kPageSize = 4096;
constexpr size_t kLongestPltName = 1023;  // perf cuts them here

size_t leading_underscores(std::string_view name) {
  return std::min(name.find_first_not_of('_'), name.size());
}

bool is_syscall_alias(std::string_view name) {
  return name.starts_with("SyS") || name.starts_with("compat_SyS");
}

uint64_t end_of(const Symbol& symbol) {
  return symbol.start + std::min(symbol.size, ~symbol.start);
}

}  // namespace

void SymbolTable::add(const Definition& definition) {
  constexpr uint8_t kElfBindings[] = {STB_WEAK, STB_LOCAL, STB_GLOBAL};
  const auto& [name, start, size, binding, kind, unit, farthest] = definition;
  const uint64_t extent = size != 0 ? size : farthest - std::min(farthest, start);
  entries_.push_back({{name, start, extent, kElfBindings[static_cast<size_t>(binding)]},
                      name,
                      unit,
                      binding,
                      kind,
                      size == 0,
                      false});
}

uint32_t SymbolTable::add_unit(std::string_view name) {
  units_.push_back(name);
  return units_.size() - 1;
}

// Which of two names for one address to show. Among equals, the choice is perf's.
bool SymbolTable::is_better(const Entry& later, const Entry& earlier) const {
  if (earlier.is_label || later.is_label) return earlier.is_label;
  if (later.kind == Kind::kGenerated) return true;
  if (later.preference != earlier.preference) return later.preference > earlier.preference;
  if (later.name == earlier.name) return false;
  const auto shown = [&](std::string_view name) {
    return demangle_ ? demangle(name) : std::string(name);
  };
  const std::string challenger = shown(later.name);
  const std::string holder = shown(earlier.name);
  if (leading_underscores(challenger) != leading_underscores(holder)) {
    return leading_underscores(challenger) < leading_underscores(holder);
  }
  if (challenger.size() != holder.size()) return challenger.size() > holder.size();
  return is_syscall_alias(holder);
}

void SymbolTable::sort() {
  if (std::ranges::is_sorted(entries_, {}, &Entry::start)) return;
  std::vector<std::pair<uint64_t, uint32_t>> order;
  order.reserve(entries_.size());
  for (const Entry& entry : entries_) order.emplace_back(entry.start, order.size());
  std::ranges::sort(order);
  std::vector<Entry> sorted;
  sorted.reserve(entries_.size());
  for (const auto& [start, index] : order) sorted.push_back(entries_[index]);
  entries_ = std::move(sorted);
}

// One entry for each start. Labels get their sizes.
std::vector<uint32_t> SymbolTable::choose_among_aliases() {
  std::vector<uint32_t> chosen;
  for (uint32_t index = 0; index < entries_.size(); ++index) {
    if (chosen.empty() || entries_[index].start != entries_[chosen.back()].start) {
      chosen.push_back(index);
    } else if (is_better(entries_[index], entries_[chosen.back()])) {
      chosen.back() = index;
    }
  }
  for (size_t i = 0; i < chosen.size(); ++i) {
    Entry& label = entries_[chosen[i]];
    if (!label.is_label) continue;
    const uint64_t end_of_next_page = (label.start + 2 * kPageSize - 1) / kPageSize * kPageSize;
    const uint64_t room =
        (i + 1 < chosen.size() ? entries_[chosen[i + 1]].start : end_of_next_page) - label.start;
    label.size = label.size != 0 ? std::min(label.size, room) : room;
  }
  return chosen;
}

void SymbolTable::cut_into_pieces(std::span<const uint32_t> chosen) {
  pieces_.reserve(chosen.size());
  std::vector<uint32_t> open;  // the innermost last
  uint64_t done = 0;
  const auto advance_to = [&](uint64_t position) {
    for (; !open.empty(); open.pop_back()) {
      const uint64_t end = end_of(entries_[open.back()]);
      if (const uint64_t stop = std::min(end, position); done < stop) {
        pieces_.push_back({std::exchange(done, stop), stop, open.back()});
      }
      if (end > position) break;
    }
    done = position;
  };
  for (const uint32_t index : chosen) {
    const Entry& entry = entries_[index];
    const auto covers = [&](uint32_t other) { return end_of(entries_[other]) > entry.start; };
    if (entry.is_label && std::any_of(open.rbegin(), open.rend(), covers)) continue;
    advance_to(entry.start);
    open.push_back(index);
  }
  advance_to(~uint64_t{0});
}

void SymbolTable::index() {
  sort();
  cut_into_pieces(choose_among_aliases());
}

const SymbolTable::Entry& SymbolTable::entry(uint32_t index) const {
  Entry& entry = entries_[index];
  const std::atomic_ref done(entry.is_named);
  if (done.load(std::memory_order_acquire)) return entry;

  const std::lock_guard lock(names_mutex_);
  if (done.load(std::memory_order_relaxed)) return entry;
  std::string name = demangle_ ? demangle(entry.name) : std::string(entry.name);
  if (entry.kind == Kind::kStub) name = (name + "@plt").substr(0, kLongestPltName);
  entry.name = names_.emplace_back(printable(name));
  done.store(true, std::memory_order_release);
  return entry;
}

std::span<const SymbolTable::Entry> SymbolTable::aliases(uint64_t start) const {
  return std::ranges::equal_range(entries_, start, {}, &Entry::start);
}

const SymbolTable::Entry* SymbolTable::find(uint64_t position, uint64_t* reach) const {
  const auto piece = std::ranges::upper_bound(pieces_, position, {}, &Piece::end);
  if (piece == pieces_.end()) return nullptr;
  const bool covers = piece->start <= position;
  if (reach != nullptr) *reach = std::min(*reach, (covers ? piece->end : piece->start) - position);
  return covers ? &entry(piece->entry) : nullptr;
}

const SymbolTable::Entry* SymbolTable::find_named(std::string_view name) const {
  for (const Piece& piece : pieces_) {
    if (const Entry& symbol = entry(piece.entry); symbol.name == name) return &symbol;
  }
  return nullptr;
}

}  // namespace branchline::symbols
