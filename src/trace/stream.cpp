#include "trace/stream.h"

#include <algorithm>

namespace branchline::trace {

Position Stream::position_of(uint64_t offset) const {
  if (offset >= size()) return end();
  const auto after = std::partition_point(spans.begin(), spans.end(),
                                          [&](const Span& span) { return span.offset <= offset; });
  const size_t index = after - spans.begin() - 1;
  return {index, offset - spans[index].offset};
}

}  // namespace branchline::trace
