#include "code/block_cache.h"

#include <algorithm>
#include <string_view>

#include "base/huge_pages.h"
#include "code/fetch.h"
#include "code/image.h"

namespace branchline::code {

// The part of a file that one mapping shows.
struct Region {
  const Image& image;
  Bytes file;
  uint64_t begin;
  uint64_t end;
  InstructionSet set;
  uint64_t switch_offset;  // the block there is never plain, since the thread changes before it
};

namespace {

// Keeps every offset within a block below 2^16.
constexpr size_t kMaxInstructions = 4000;

Block unlocated{.exit = Exit::kElsewhere};

bool needs_trace(Exit exit) {
  return exit == Exit::kConditional || exit == Exit::kReturn || exit == Exit::kIndirectJump ||
         exit == Exit::kIndirectCall || exit == Exit::kFar;
}

// Neighbours in the code stay neighbours in the index, since they are looked up together.
size_t first_slot(const Region* region, uint64_t offset) {
  const uint64_t stretch = (offset >> 7) + reinterpret_cast<uintptr_t>(region);
  return (stretch * 0x9e3779b97f4a7c15 >> 32) + (offset & 127) / 4;
}

}  // namespace

Place Place::at(uint64_t address) { return {&unlocated, address}; }

const Image& Block::image() const { return region->image; }

bool Block::starts_emulated_ptwrite() const {
  constexpr std::string_view kMarker = "\x0f\x0bperf,ptwrite  ";
  if (!is_direct()) return false;
  const uint64_t end = next[0]->offset;
  return next[1]->offset == end + kMarker.size() && end + kMarker.size() <= region->file.size() &&
         std::memcmp(&region->file[end], kMarker.data(), kMarker.size()) == 0;
}

BlockCache::BlockCache(ImageStore& images)
    : images_(images),
      recent_(size_t{1} << kRecentBits),
      blocks_(kHugePageSize / 2, huge_pages()),
      index_(size_t{1} << 12, huge_pages()) {}

BlockCache::~BlockCache() = default;

bool BlockCache::prepare(Place& place, const View& view, const Image*& unreadable) {
  if (place.block->exit == Exit::kElsewhere && !locate(place, view, unreadable)) return false;
  if (place.block->exit == Exit::kUndecoded) decode(*place.block);
  if (place.block->is_direct() && place.block->plain_exit == Exit::kUndecoded) {
    decode_run(*place.block);
  }
  return place.block->exit != Exit::kInvalid;
}

Bytes BlockCache::bytes_at(uint64_t address, const View& view) const {
  const history::Mapping mapping = view.find(address);
  if (mapping.file == nullptr) return {};
  const Image& image = images_.image(*mapping.file);
  const uint64_t offset = image.offset_of(mapping, address);
  if (offset >= image.bytes().size()) return {};
  const Bytes rest = image.bytes().subspan(offset);
  return rest.first(std::min<uint64_t>(rest.size(), mapping.end - address));
}

bool BlockCache::locate(Place& place, const View& view, const Image*& unreadable) {
  const uint64_t address = place.address();
  Recent& recent = recent_[slot_of(address)];
  if (recent.address != address || recent.view_key != view.key()) {
    const history::Mapping mapping = view.find(address);
    if (mapping.file == nullptr) return false;
    const Image& image = images_.image(*mapping.file);
    if (image.bytes().empty()) {
      unreadable = &image;
      return false;
    }
    const uint64_t offset = image.offset_of(mapping, address);
    const uint64_t begin = offset - std::min(offset, address - mapping.start);
    const uint64_t end = offset + (mapping.end - address);
    if (end <= offset) return false;
    const InstructionSet set = instruction_set_for(image, view.set);
    auto& region = regions_[{&image, begin, end, set}];
    if (!region) {
      region = std::make_unique<Region>(
          Region{image, image.bytes(), begin, end, set, image.switch_offset()});
    }
    recent = {address, view.key(), {block_at(*region, offset), address - offset}};
  }
  place = recent.place;
  return true;
}

Block*& BlockCache::index_slot(const Region* region, uint64_t offset) {
  for (size_t slot = first_slot(region, offset);; ++slot) {
    Block*& block = index_[slot & (index_.size() - 1)];
    if (block == nullptr || (block->offset == offset && block->region == region)) return block;
  }
}

Block* BlockCache::block_at(Region& region, uint64_t offset) {
  if (3 * block_count_ > index_.size()) {
    std::pmr::vector<Block*> old(4 * index_.size(), huge_pages());
    index_.swap(old);
    std::erase(old, nullptr);
    constexpr size_t kLookahead = 16;
    for (size_t i = 0; i < old.size(); ++i) {
      if (i + kLookahead < old.size()) __builtin_prefetch(old[i + kLookahead]);
      size_t slot = first_slot(old[i]->region, old[i]->offset);
      while (index_[slot & (index_.size() - 1)] != nullptr) ++slot;
      index_[slot & (index_.size() - 1)] = old[i];
    }
  }
  Block*& block = index_slot(&region, offset);
  if (block == nullptr) {
    const bool inside = offset >= region.begin && offset < region.end;
    block = std::pmr::polymorphic_allocator<>(&blocks_).new_object<Block>(Block{
        .offset = offset, .exit = inside ? Exit::kUndecoded : Exit::kElsewhere, .region = &region});
    ++block_count_;
  }
  return block;
}

void BlockCache::decode(Block& block) {
  Region& region = *block.region;
  const uint64_t limit = std::min<uint64_t>(region.end, region.file.size());
  uint64_t end = block.offset;
  Instruction last;
  starts_.clear();
  while (last.exit == Exit::kRunOn && end < limit && starts_.size() < kMaxInstructions) {
    const auto instruction = region.set == InstructionSet::kX86Bits64
                                 ? shapes_.decode(region.file.subspan(end))
                                 : decode_instruction(region.file.subspan(end), region.set);
    if (!instruction) break;
    last = *instruction;
    starts_.push_back(end - block.offset);
    end += last.length;
  }
  if (starts_.empty()) {
    block.exit = Exit::kInvalid;
    return;
  }
  block.count = starts_.size();
  block.last_offset = starts_.back();
  starts_.push_back(end - block.offset);
  auto* starts = std::pmr::polymorphic_allocator<uint16_t>(&arena_).allocate(starts_.size());
  std::copy(starts_.begin(), starts_.end(), starts);
  block.starts = starts;
  block.code = &region.file[block.offset];
  block.last_length = last.length;
  block.flags = last.flags;
  block.set = region.set;
  block.exit = last.exit;
  if (last.exit <= Exit::kCall) {
    // Both are far from the cache, and one of them is likely to be needed next.
    const uint64_t target = end + last.displacement;
    const size_t slot = first_slot(&region, target) & (index_.size() - 1);
    __builtin_prefetch(static_cast<const void*>(&index_[slot]));
    if (target < limit) __builtin_prefetch(&region.file[target]);
  }
  block.next[0] = block_at(region, end);
  if (block.is_direct() || last.exit == Exit::kConditional) {
    block.next[1] = block_at(region, end + last.displacement);
  }
  if (needs_trace(last.exit) && block.offset != region.switch_offset) block.plain_exit = last.exit;
}

// A direct branch is plain if a few more of them lead to a branch that needs the trace.
void BlockCache::decode_run(Block& block) {
  if (block.offset == block.region->switch_offset) return;
  Block* at = &block;
  for (int i = 0; i < Block::kMaxPlainRun && at->is_direct(); ++i) {
    if (at->starts_emulated_ptwrite()) return;
    at = at->next[1];
    if (at->exit == Exit::kUndecoded) decode(*at);
  }
  if (needs_trace(at->exit)) block.plain_exit = block.exit;
}

}  // namespace branchline::code
