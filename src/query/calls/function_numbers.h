#pragma once

#include <cstdint>
#include <vector>

#include "history/history.h"
#include "index/index.h"
#include "query/calls/functions.h"

namespace branchline::query::calls {

// Between functions and their numbers in an index, where 0 stands for null. A function is looked
// up only when it is needed, since that reads its file's symbols.
class FunctionNumbers {
 public:
  FunctionNumbers(std::vector<index::FunctionKey>& keys, const history::History& history,
                  Functions& functions)
      : keys_(keys), history_(history), functions_(functions) {}

  // One more than the highest number.
  size_t size() const { return keys_.size() + 1; }
  // Only for the index that is being built. It adds a key if the function has none.
  uint32_t number_of(const Function* function);
  const Function* at(uint64_t number);

 private:
  std::vector<index::FunctionKey>& keys_;
  const history::History& history_;
  Functions& functions_;
  std::vector<uint32_t> numbers_;       // by Function::index
  std::vector<const Function*> found_;  // by number
};

}  // namespace branchline::query::calls
