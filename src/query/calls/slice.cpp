#include "query/calls/slice.h"

#include "base/text.h"
#include "base/wording.h"

namespace branchline::query::calls {

std::string Slice::name() const {
  if (function != nullptr) return function->name;
  return fmt::format("[{} merged{}]", counted(calls - gaps, "call"),
                     gaps != 0 ? ", " + counted(gaps, "gap") : "");
}

}  // namespace branchline::query::calls
