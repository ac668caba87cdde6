#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <memory_resource>
#include <mutex>
#include <tuple>
#include <vector>

#include "history/history.h"
#include "isa/x86_shapes.h"
#include "trace/block.h"
#include "trace/block_store.h"

namespace branchline::symbols {
class Image;
class ImageStore;
}  // namespace branchline::symbols

namespace branchline::trace {

// The blocks of one pass over a trace, which its workers share. They are only ever added, and are
// the same whichever worker comes first.
class SharedBlocks {
 public:
  SharedBlocks(symbols::ImageStore& images, unsigned workers);
  ~SharedBlocks();

  // What a decoder builds on the blocks, to be shared in the same way. The first to ask makes it.
  template <typename Graph>
  Graph& graph() {
    const std::lock_guard lock(mutex_);
    if (!graph_) graph_ = std::make_shared<Graph>();
    return *static_cast<Graph*>(graph_.get());
  }

 private:
  friend class BlockCache;
  using RegionKey = std::tuple<const symbols::Image*, uint64_t, uint64_t, isa::InstructionSet>;

  Region* region_for(const RegionKey& key);

  symbols::ImageStore& images_;
  BlockStore store_;
  std::mutex mutex_;
  std::map<RegionKey, std::unique_ptr<Region>> regions_;
  std::shared_ptr<void> graph_;
};

// One worker's way to the shared blocks. It decodes those that are new, and links them to their
// successors. Blocks point into the cache that decoded them, so all caches end together.
class BlockCache {
 public:
  // What an address is looked up in.
  struct View {
    history::Memory memory;
    isa::InstructionSet set = isa::InstructionSet::kOfImage;
    uint64_t kernel_start = 0;

    uint64_t key() const { return (memory.version << 4 | static_cast<uint64_t>(set)) + 1; }
    history::Mapping find(uint64_t address) const {
      return address >= kernel_start ? memory.find_kernel_code(address) : memory.find_user(address);
    }
  };

  struct Recent {
    uint64_t address = 0;
    uint64_t view_key = 0;
    LoadedBlock place = {};
  };

  explicit BlockCache(SharedBlocks& shared);

  SharedBlocks& shared() const { return shared_; }
  symbols::ImageStore& images() const { return shared_.images_; }
  // This worker's count for each block, by number.
  std::vector<uint32_t>& counts() { return counts_; }

  // Looks up and decodes the block, as far as that is still needed. It fails where there is no
  // instruction; `unreadable` is then the mapped file, if that could not be found.
  bool prepare(LoadedBlock& place, const View& view, const symbols::Image*& unreadable);

  // The code at an address, up to the end of its file or mapping. Empty if there is none.
  Bytes bytes_at(uint64_t address, const View& view) const;

  // The last lookup of an address like this one. The caller checks whether it matches.
  const Recent& recent(uint64_t address) const { return recent_[slot_of(address)]; }

 private:
  static constexpr int kRecentBits = 14;
  static size_t slot_of(uint64_t address) {
    return (address * 0x9e3779b97f4a7c15) >> (64 - kRecentBits);
  }

  bool locate(LoadedBlock& place, const View& view, const symbols::Image*& unreadable);
  Block* block_at(Region& region, uint64_t offset);
  void decode(Block& block);
  void decode_run(Block& block);

  SharedBlocks& shared_;
  std::vector<Recent> recent_;
  BlockStore::Numbers numbers_;
  std::pmr::monotonic_buffer_resource arena_;
  std::map<SharedBlocks::RegionKey, Region*> regions_;  // saves taking the lock
  std::vector<uint32_t> counts_;
  isa::X86Shapes shapes_;
  std::vector<uint16_t> starts_;
};

}  // namespace branchline::trace
