#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory_resource>
#include <mutex>
#include <span>
#include <tuple>
#include <vector>

#include "base/huge_pages.h"
#include "engine/merger.h"

namespace branchline::query::counts {

// How often a thread ran the first instructions of a block, which mostly are all of them.
struct BlockCount {
  uint64_t address = 0;
  uint64_t runs = 0;
  const trace::Block* block = nullptr;
  const trace::Context* context = nullptr;
  // Workers may have blocks of their own, so one is known by its offset and length.
  uint64_t extent = 0;
  uint32_t group = 0;

  // Of each instruction, from `address`.
  std::span<const uint16_t> starts() const {
    return {block->starts, static_cast<uint16_t>(extent)};
  }
};

// Adds up the kRepeat steps of all chunks, so that a command sees each block once for each thread
// instead of once for each chunk.
//
// All workers add to one sum, so memory does not grow with their number. It is divided by address
// into parts, each with a lock of its own.
class BlockCounts {
 public:
  static constexpr size_t kParts = 16;

  // Gets counts of one context, roughly by address.
  using Take = std::function<void(std::span<const BlockCount>)>;

  // If it `merges_threads`, one thread of a name that ran a block stands for the others.
  explicit BlockCounts(bool merges_threads) : merges_threads_(merges_threads) {}

  // From any thread. A part that has grown too large is emptied into `take`.
  void add(const engine::Window& window, const Take& take);

  // From any thread, while nothing is added.
  bool has_counts(size_t part) const { return parts_[part].used != 0; }
  void empty_into(size_t part, const Take& take);

 private:
  using List = std::pmr::vector<BlockCount>;
  using Lists = std::array<std::vector<BlockCount>, kParts>;

  // A hash table, whose free slots have no runs.
  struct alignas(64) Part {
    std::mutex mutex;
    List slots{huge_pages()};
    size_t used = 0;

    size_t first_slot(const BlockCount& count) const;
    BlockCount& slot_for(const BlockCount& count);
    void add(std::span<const BlockCount> counts);
    List take_slots();
  };

  // Blocks are added up within a group: those of one thread, file and load address, or of one
  // file and thread's name.
  using Group = std::tuple<const void*, const void*, const symbols::Image*, uint64_t>;

  void sort_into(Lists& lists, const engine::Run& run, const Take& take);
  void add_to_part(size_t part, std::vector<BlockCount>& counts, const Take& take);
  const trace::Context* keep(const trace::Context& context);
  uint32_t group_of(const trace::Context& kept, const symbols::Image& image, uint64_t bias);

  const bool merges_threads_;
  std::array<Part, kParts> parts_;
  std::mutex mutex_;  // for the rest
  std::map<Group, uint32_t> groups_;
  std::map<std::tuple<uint64_t, int32_t, int32_t, const char*, uint64_t>, trace::Context> contexts_;
};

}  // namespace branchline::query::counts
