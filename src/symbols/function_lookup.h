#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "symbols/function_table.h"
#include "symbols/name_pattern.h"

namespace branchline::symbols {

// Tells which functions a typed name means. Not for several threads at once.
class FunctionLookup {
 public:
  // An ifunc that has the name.
  struct Ifunc {
    const SymbolTable::Entry* resolver;
    std::vector<const FunctionTable::Function*> choices;
  };

  explicit FunctionLookup(std::string_view typed) : typed_(typed), pattern_(typed) {}

  const NamePattern& pattern() const { return pattern_; }
  // By any of its aliases, or as FILE+OFFSET. An ifunc's name does not mean its resolver.
  bool names(const Image& image, const FunctionTable::Function& function) const;
  const std::vector<Ifunc>& ifuncs(const Image& image);
  // Whether it is among the choices of those.
  bool may_be_chosen(const Image& image, const FunctionTable::Function& function);

 private:
  std::string typed_;
  NamePattern pattern_;
  std::map<const Image*, std::vector<Ifunc>> ifuncs_;
};

}  // namespace branchline::symbols
