#include "symbols/function_table.h"

#include <elf.h>

#include <algorithm>

#include "base/text.h"
#include "symbols/demangle.h"
#include "symbols/image.h"
#include "symbols/plt.h"
#include "symbols/symbol_readers.h"
#include "symbols/taken_addresses.h"

namespace branchline::symbols {
namespace {

using Entry = SymbolTable::Entry;
using Piece = SymbolTable::Piece;

constexpr uint64_t kEnd = ~uint64_t{0};

// "f" for GCC's "f.cold", LLVM's "f.cold.1", "f.eh" and "f.__part.2", and BOLT's "f.warm".
// Empty for any other name. GCC's "f.part.0" is called, and so is a function of its own.
std::string_view name_of_whole(std::string_view name) {
  name = name.substr(0, name.find_last_not_of("0123456789") + 1);
  if (name.ends_with('.')) name.remove_suffix(1);
  for (const std::string_view suffix : {".cold", ".__part", ".eh", ".warm"}) {
    if (name.ends_with(suffix)) return name.substr(0, name.size() - suffix.size());
  }
  return {};
}

// Of the symbols that have the right name, the one that `part` was split off: that of its own
// source file, or else one that all files see, or else the only one.
const Entry* choose_whole(const Entry& part, std::span<const Entry* const> candidates) {
  const auto only = [&](auto suits) -> const Entry* {
    const Entry* found = nullptr;
    for (const Entry* candidate : candidates) {
      if (!suits(*candidate)) continue;
      if (found != nullptr && found->start != candidate->start) return nullptr;
      found = candidate;
    }
    return found;
  };
  const Entry* whole = only([&](const Entry& one) { return one.unit == part.unit; });
  if (whole == nullptr) whole = only([](const Entry& one) { return one.unit == 0; });
  return whole != nullptr ? whole : only([](const Entry&) { return true; });
}

// GCC leaves the mangled name of a function with internal linkage out of DWARF.
std::string name_in_source(std::string_view linkage_name) {
  const std::string name = demangle(linkage_name);
  const size_t scope = name.rfind("::", name.find('<'));
  return scope != name.npos ? name.substr(scope + 2) : name;
}

}  // namespace

FunctionTable::FunctionTable(const Image& image) : image_(image), symbols_(image.symbols()) {
  if (!image.file().kernel && !image.bytes().empty()) binary_ = files::Binary::view(image.bytes());
}

const UnwindTable* FunctionTable::unwinding() const {
  std::call_once(unwinding_once_, [this] {
    if (binary_ != nullptr) unwinding_.emplace(*binary_);
  });
  return unwinding_ ? &*unwinding_ : nullptr;
}

FunctionTable::Part FunctionTable::at(uint64_t position) const {
  const std::span<const Piece> pieces = symbols_.pieces();
  const auto piece = std::ranges::upper_bound(pieces, position, {}, &Piece::end);
  Part part = {nullptr, piece != pieces.begin() ? piece[-1].end : 0, kEnd};
  if (piece != pieces.end() && piece->start <= position) {
    part = {&symbols_.entry(piece->entry), piece->start, piece->end};
  } else if (piece != pieces.end()) {
    part.end = piece->start;
  }
  if (part.function == nullptr || part.function->is_label) part = by_unwinding(position, part);
  if (part.function != nullptr) part.function = whole_of(*part.function);
  return part;
}

// `guess` is what the symbols say: a label, or nothing.
FunctionTable::Part FunctionTable::by_unwinding(uint64_t position, Part guess) const {
  if (unwinding() == nullptr) return guess;
  const auto& entries = unwinding()->entries();
  const auto next = std::ranges::upper_bound(entries, position, {}, &UnwindTable::Entry::start);
  const uint64_t limit = next != entries.end() ? next->start : kEnd;
  const uint64_t last_end = next != entries.begin() ? next[-1].start + next[-1].size : 0;
  if (position >= last_end) {
    if (guess.start < last_end) guess = {nullptr, last_end, guess.end};
    return {guess.function, guess.start, std::min(guess.end, limit)};
  }

  Part part = {nullptr, next[-1].start, std::min(last_end, limit)};
  const std::span<const Piece> pieces = symbols_.pieces();
  const auto is_sized = [&](const Piece& one) { return !symbols_.entries()[one.entry].is_label; };
  const auto here = std::ranges::upper_bound(pieces, position, {}, &Piece::end);
  for (auto after = here; after != pieces.end() && after->start < part.end; ++after) {
    if (is_sized(*after)) part.end = after->start;
  }
  for (auto before = here; before != pieces.begin() && before[-1].end > part.start; --before) {
    if (is_sized(before[-1])) part.start = before[-1].end;
  }
  part.function = function_of(next[-1]);
  return part;
}

const FunctionTable::Function* FunctionTable::function_of(const UnwindTable::Entry& entry) const {
  // The entry for a signal's way back starts a byte before its symbol.
  for (const uint64_t start : {entry.start, entry.start + 1}) {
    const Entry* symbol = symbols_.find(start);
    if (symbol != nullptr && symbol->start == start) return symbol;
  }
  const std::lock_guard lock(mutex_);
  const auto [place, is_new] = unnamed_.try_emplace(entry.start);
  auto& [name, function] = place->second;
  if (is_new) {
    name = fmt::format("{}+{:#x}", image_.short_name(), entry.start);
    function = {{name, entry.start, entry.size, STB_LOCAL}};
  }
  return &function;
}

const FunctionTable::Function* FunctionTable::whole_of(const Function& symbol) const {
  if (name_of_whole(symbol.linkage_name).empty()) return &symbol;
  std::call_once(wholes_once_, [this] { join_split_parts(); });
  const auto found = wholes_.find(symbol.start);
  const Entry* whole = found != wholes_.end() ? symbols_.find(found->second) : nullptr;
  return whole != nullptr ? whole : &symbol;
}

void FunctionTable::join_split_parts() const {
  std::vector<const Entry*> parts;
  std::unordered_map<std::string_view, std::vector<const Entry*>> candidates;
  for (const Entry& entry : symbols_.entries()) {
    const std::string_view name = name_of_whole(entry.linkage_name);
    // In Go, "main.cold" is the function cold.
    if (name.empty() || (name == "main" && binary_ != nullptr && is_go(*binary_))) continue;
    parts.push_back(&entry);
    candidates[name];
  }
  for (const Entry& entry : symbols_.entries()) {
    const auto found = candidates.find(entry.linkage_name);
    if (found != candidates.end() && entry.kind != SymbolTable::Kind::kStub) {
      found->second.push_back(&entry);
    }
  }
  for (const Entry* part : parts) {
    const Entry* whole = choose_whole(*part, candidates[name_of_whole(part->linkage_name)]);
    if (whole != nullptr) wholes_.emplace(part->start, whole->start);
  }
}

std::optional<FunctionTable::Part> FunctionTable::stubs_at(uint64_t position) const {
  if (binary_ == nullptr) return std::nullopt;
  for (const files::Binary::Section& section : binary_->sections()) {
    if (position - section.file_offset < section.size && is_plt_section(section.name)) {
      return Part{nullptr, section.file_offset, section.file_offset + section.size};
    }
  }
  return std::nullopt;
}

std::optional<uint64_t> FunctionTable::landing_pad(uint64_t position) const {
  return unwinding() != nullptr ? unwinding()->landing_pad(position) : std::nullopt;
}

std::vector<const FunctionTable::Function*> FunctionTable::named(std::string_view name) const {
  const std::hash<std::string_view> hash;
  std::call_once(starts_once_, [&] {
    for (const Entry& entry : symbols_.entries()) {
      if (entry.kind != SymbolTable::Kind::kPlain) continue;
      starts_.emplace(hash(entry.linkage_name), entry.start);
      if (entry.unit != 0 && entry.linkage_name.starts_with("_Z") &&
          entry.linkage_name.find('.') == name.npos) {
        starts_.emplace(hash(name_in_source(entry.linkage_name)), entry.start);
      }
    }
  });
  std::vector<uint64_t> starts;
  for (auto [one, end] = starts_.equal_range(hash(name)); one != end; ++one) {
    starts.push_back(one->second);
  }
  return starting_at(std::move(starts));
}

std::vector<const FunctionTable::Function*> FunctionTable::choices_of(const Entry& ifunc) const {
  if (binary_ == nullptr) return {};
  const uint64_t end = at(ifunc.start).end;
  std::unique_lock lock(mutex_);
  std::vector<uint64_t> starts = find_taken_addresses(*binary_, ifunc.start, end);
  lock.unlock();
  std::erase(starts, ifunc.start);
  return starting_at(std::move(starts));
}

std::vector<const FunctionTable::Function*> FunctionTable::starting_at(
    std::vector<uint64_t> starts) const {
  std::ranges::sort(starts);
  std::vector<const Function*> functions;
  for (const uint64_t start : starts) {
    const Function* function = at(start).function;
    if (function == nullptr || function->start != start) continue;
    if (functions.empty() || functions.back() != function) functions.push_back(function);
  }
  return functions;
}

}  // namespace branchline::symbols
