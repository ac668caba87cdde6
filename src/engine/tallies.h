#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <memory_resource>
#include <span>
#include <tuple>
#include <vector>

#include "base/huge_pages.h"
#include "trace/batch.h"

namespace branchline::engine {

// Adds up the kRepeat steps of all chunks, so that a consumer sees each block once for each thread
// instead of once for each chunk.
class Tallies {
 public:
  // If it `merges_threads`, the first thread of a name to run a block stands for the others.
  explicit Tallies(bool merges_threads) : merges_threads_(merges_threads) {}

  // Takes the batch's kRepeat steps out of it, as far as there is room.
  void absorb(trace::Batch& batch);

  // All that was absorbed, by context and roughly by address. Null if there is nothing.
  std::unique_ptr<trace::Batch> take();

 private:
  struct Entry {
    uint64_t from = 0;
    uint64_t repeats = 0;  // 0 in a free slot
    const trace::Block* block = nullptr;
    uint32_t context = 0;
    uint32_t group = 0;
    uint64_t extent =
        0;  // workers may have blocks of their own, so one is known by offset and length
  };

  // Blocks are added up within a group: those of one owner, file and load address.
  using Group = std::tuple<uint32_t, const symbols::Image*, uint64_t>;

  uint32_t number_of(const trace::Context& context);
  uint32_t owner_of(uint32_t context);
  void absorb(std::span<const trace::Step> steps, uint32_t context, trace::Step*& kept);
  size_t first_slot(const Entry& entry) const;
  Entry& slot_for(const Entry& entry);
  bool add(const Entry& entry);

  bool merges_threads_;
  std::map<std::pair<const char*, const char*>, uint32_t> names_;
  std::map<Group, uint32_t> groups_;
  std::vector<trace::Context> contexts_;
  std::map<std::tuple<uint64_t, int32_t, int32_t, const char*, uint64_t>, uint32_t> numbers_;
  std::pmr::vector<Entry> table_{huge_pages()};
  size_t used_ = 0;
};

}  // namespace branchline::engine
