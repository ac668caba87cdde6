#include "view/names.h"

#include "base/error.h"
#include "symbols/short_names.h"

namespace branchline::view {

using query::calls::Function;

Names::Names(const std::vector<const Function*>& functions) {
  std::vector<std::string_view> names;
  names.reserve(functions.size());
  for (const Function* function : functions)
    names.push_back(function != nullptr ? std::string_view(function->name) : "");
  std::vector<std::string> short_names = symbols::short_names(names);
  for (size_t number = 0; number < functions.size(); ++number) {
    if (functions[number] != nullptr)
      entries_.emplace(names[number], Entry{number, std::move(short_names[number])});
  }
}

size_t Names::number_of(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) throw Error("No function '{}' ran.", name);
  return found->second.number;
}

void Names::write(output::CompactJson& json, const Function& function) const {
  const auto found = entries_.find(function.name);
  json.member("full", function.name);
  json.member("short", found != entries_.end() ? found->second.short_name : function.name);
  json.member("kind", function.is_code()                      ? "code"
                      : function.role == Function::Role::kGap ? "gap"
                                                              : "wait");
}

int64_t NameTable::number_of(const Function* function) {
  if (function == nullptr) return -1;
  const auto [entry, is_new] = numbers_.try_emplace(function, functions_.size());
  if (is_new) functions_.push_back(function);
  return entry->second;
}

void NameTable::write(output::CompactJson& json, const Names& names) const {
  json.objects("names", functions_,
               [&](const Function* function) { names.write(json, *function); });
}

}  // namespace branchline::view
