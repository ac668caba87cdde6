#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "symbols/symbol.h"

namespace branchline::symbols {

// The symbols of one image. One thread fills it, then any number may search it.
// A name is demangled only when its symbol is first found.
//
// Where symbols overlap, the one that starts last wins. A label, which is a symbol without a size,
// reaches to the next symbol, and counts only where no other covers it.
class SymbolTable {
 public:
  enum class Binding : uint8_t { kWeak, kLocal, kGlobal };  // from least to most preferred
  enum class Kind : uint8_t {
    kPlain,
    kIfunc,      // its code is a resolver, which returns the function to use
    kStub,       // an entry of the PLT, added under the name of its callee
    kStubs,      // what is left of a PLT's section
    kGenerated,  // by a JIT compiler, so it replaces an earlier one at its address
  };

  // A symbol as the file has it.
  struct Definition {
    std::string_view name;  // must outlive the table, or lie in something given to keep()
    uint64_t start;
    uint64_t size;
    Binding binding;
    Kind kind = Kind::kPlain;
    uint32_t unit = 0;      // from add_unit(), for a local symbol
    uint64_t farthest = 0;  // for a label: where it ends at the latest, if that is known
  };

  struct Entry : Symbol {
    std::string_view linkage_name;
    uint32_t unit;
    Binding preference;
    Kind kind;
    bool is_label;
    bool is_named;  // whether `name` has its final form
  };

  // Positions that have the same symbol.
  struct Piece {
    uint64_t start;
    uint64_t end;
    uint32_t entry;
  };

  explicit SymbolTable(bool demangle = false) : demangle_(demangle) {}

  void add(const Definition& definition);
  // Numbers a source file that has local symbols.
  uint32_t add_unit(std::string_view name);
  void keep(std::shared_ptr<const void> storage) { storage_.push_back(std::move(storage)); }
  std::string_view keep(std::string text) { return names_.emplace_back(std::move(text)); }
  // Makes the symbols searchable. Call it once, when all have been added.
  void index();

  bool empty() const { return entries_.empty(); }
  // Lowers `reach`, if given, to a number of positions from this one on that have the same answer.
  const Entry* find(uint64_t position, uint64_t* reach = nullptr) const;
  const Entry* find_named(std::string_view name) const;

  // By start. Only entry() and find() give an entry whose `name` may be read.
  std::span<const Entry> entries() const { return entries_; }
  // The entries that start at `start`.
  std::span<const Entry> aliases(uint64_t start) const;
  std::span<const Piece> pieces() const { return pieces_; }  // by start; they do not overlap
  const Entry& entry(uint32_t index) const;
  std::string_view unit_of(const Entry& entry) const { return units_[entry.unit]; }

 private:
  bool is_better(const Entry& later, const Entry& earlier) const;
  void sort();
  std::vector<uint32_t> choose_among_aliases();
  void cut_into_pieces(std::span<const uint32_t> chosen);

  bool demangle_;
  mutable std::vector<Entry> entries_;
  std::vector<Piece> pieces_;
  std::vector<std::string_view> units_ = {""};
  std::vector<std::shared_ptr<const void>> storage_;
  mutable std::mutex names_mutex_;
  mutable std::deque<std::string> names_;
};

}  // namespace branchline::symbols
