#include "query/final_stack.h"

#include <utility>

namespace branchline::query {

using namespace calls;

std::vector<FinalFrame> final_stack(const Thread& thread, uint64_t address, Functions& functions,
                                    bool inlined) {
  std::vector<FinalFrame> frames;
  const Veil& veil = thread.stack.veil;
  for (size_t shown = veil.place_of(thread.stack.frames.size()); shown-- != 0;) {
    const Frame& frame = thread.stack.frames[veil.index_at(shown)];
    if (veil.starts_at(shown)) {
      frames.push_back({});
      address = frame.return_address - 1;
      continue;
    }
    // An instruction that faults has not run, and may lie in another copy than the last that did.
    const Origin& origin = functions.origin_at(thread.who.memory, address, inlined, true);
    std::string_view file = origin.file;
    uint32_t line = origin.line;
    for (const Inlined* copy = origin.inlined; copy != nullptr; copy = copy->outer) {
      frames.push_back({copy->function, std::exchange(file, copy->call_file),
                        std::exchange(line, copy->call_line), true});
    }
    frames.push_back({frame.function, file, line, false});
    address = frame.return_address - (frame.kind <= Frame::Kind::kLocalCall ? 1 : 0);
  }
  return frames;
}

}  // namespace branchline::query
