#include "query/calls/function_numbers.h"

namespace branchline::query::calls {

uint32_t FunctionNumbers::number_of(const Function* function) {
  if (function == nullptr) return 0;
  if (function->index >= numbers_.size()) numbers_.resize(function->index + 1);
  uint32_t& number = numbers_[function->index];
  if (number != 0) return number;
  if (function->position) {
    keys_.push_back({function->identity.image->file().index, *function->position});
  } else {
    keys_.push_back({.name = function->bare_name, .role = static_cast<uint8_t>(function->role)});
  }
  return number = keys_.size();
}

const Function* FunctionNumbers::at(uint64_t number) {
  if (number == 0) return nullptr;
  const index::FunctionKey& key = keys_.at(number - 1);
  found_.resize(size());
  const Function*& function = found_[number];
  if (function == nullptr) {
    function = key.file ? &functions_.at(history_.file(*key.file), key.position)
                        : &functions_.named(key.name, static_cast<Role>(key.role));
  }
  return function;
}

}  // namespace branchline::query::calls
