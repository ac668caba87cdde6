#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <memory_resource>
#include <tuple>
#include <vector>

#include "code/block.h"
#include "code/block_store.h"
#include "code/x86_shapes.h"
#include "history/history.h"

namespace branchline::code {

class Image;
class ImageStore;

// Decodes each instruction once, and links blocks to their successors. Each worker has its own,
// so nothing is locked. Blocks last as long as the cache.
class BlockCache {
 public:
  // What an address is looked up in.
  struct View {
    history::Memory memory;
    InstructionSet set = InstructionSet::kOfImage;
    uint64_t kernel_start = 0;

    uint64_t key() const { return (memory.version << 4 | static_cast<uint64_t>(set)) + 1; }
    history::Mapping find(uint64_t address) const {
      return address >= kernel_start ? memory.find_kernel_code(address) : memory.find_user(address);
    }
  };

  struct Recent {
    uint64_t address = 0;
    uint64_t view_key = 0;
    Place place = {};
  };

  explicit BlockCache(ImageStore& images);
  ~BlockCache();

  ImageStore& images() const { return images_; }

  // Looks up and decodes the block, as far as that is still needed. It fails where there is no
  // instruction; `unreadable` is then the mapped file, if that could not be found.
  bool prepare(Place& place, const View& view, const Image*& unreadable);

  // The code at an address, up to the end of its file or mapping. Empty if there is none.
  Bytes bytes_at(uint64_t address, const View& view) const;

  // The last lookup of an address like this one. The caller checks whether it matches.
  const Recent& recent(uint64_t address) const { return recent_[slot_of(address)]; }

 private:
  static constexpr int kRecentBits = 14;
  static size_t slot_of(uint64_t address) {
    return (address * 0x9e3779b97f4a7c15) >> (64 - kRecentBits);
  }

  bool locate(Place& place, const View& view, const Image*& unreadable);
  Block* block_at(Region& region, uint64_t offset);
  void decode(Block& block);
  void decode_run(Block& block);

  ImageStore& images_;
  std::vector<Recent> recent_;
  BlockStore blocks_;
  std::pmr::monotonic_buffer_resource arena_;
  std::map<std::tuple<const Image*, uint64_t, uint64_t, InstructionSet>, std::unique_ptr<Region>>
      regions_;
  X86Shapes shapes_;
  std::vector<uint16_t> starts_;
};

}  // namespace branchline::code
