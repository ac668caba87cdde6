#pragma once

// Lets samples have true stacks. Those are made in parallel, so the main thread first follows each
// window and notes how the return addresses change from step to step.

#include <cstdint>
#include <span>
#include <vector>

#include "engine/merger.h"

namespace branchline::query::calls {

struct StackEdit {
  const trace::Step* before;
  uint32_t kept;
  bool pushes;
  uint64_t return_address;  // 0 stands for frames that are unknown
};

struct StackEdits {
  std::vector<StackEdit> list;
  std::vector<size_t> ends;  // for each of the window's items

  std::span<const StackEdit> of_item(size_t index) const {
    if (ends.empty()) return {};
    return std::span(list).first(ends[index]).subspan(index == 0 ? 0 : ends[index - 1]);
  }
};

}  // namespace branchline::query::calls
