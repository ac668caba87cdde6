#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <memory_resource>
#include <tuple>
#include <vector>

#include "base/huge_pages.h"
#include "trace/batch.h"

namespace branchline::engine {

// Adds up the kRepeat steps of all chunks, so that a consumer sees each block once for each thread
// instead of once for each chunk.
class Tallies {
 public:
  // Takes the batch's kRepeat steps out of it, as far as there is room.
  void absorb(trace::Batch& batch);

  // All that was absorbed, by context and roughly by address. Null if there is nothing.
  std::unique_ptr<trace::Batch> take();

 private:
  struct Entry {
    uint64_t from = 0;
    uint64_t repeats = 0;  // 0 in a free slot
    const code::Block* block = nullptr;
    uint32_t context = 0;
    uint16_t count = 0;
  };

  uint32_t number_of(const trace::Context& context);
  Entry& slot_for(const Entry& entry);
  bool add(const Entry& entry);

  std::vector<trace::Context> contexts_;
  std::map<std::tuple<uint64_t, int32_t, int32_t, const char*, uint64_t>, uint32_t> numbers_;
  std::pmr::vector<Entry> table_{huge_pages()};
  size_t used_ = 0;
};

}  // namespace branchline::engine
