#include "trace/block_cache.h"

#include <algorithm>
#include <string_view>

#include "base/huge_pages.h"
#include "symbols/fetch.h"
#include "symbols/image.h"

namespace branchline::trace {

// The part of a file that one mapping shows.
struct Region {
  const symbols::Image& image;
  Bytes file;
  uint64_t begin;
  uint64_t end;
  isa::InstructionSet set;
  uint64_t switch_offset;  // the block there is never plain, since the thread changes before it
};

namespace {

// Keeps every offset within a block below 2^16.
constexpr size_t kMaxInstructions = 4000;

Block unlocated{.exit = isa::Exit::kElsewhere};

bool needs_trace(isa::Exit exit) {
  return exit == isa::Exit::kConditional || exit == isa::Exit::kReturn ||
         exit == isa::Exit::kIndirectJump || exit == isa::Exit::kIndirectCall ||
         exit == isa::Exit::kFar;
}

}  // namespace

LoadedBlock LoadedBlock::at(uint64_t address) { return {&unlocated, address}; }

const symbols::Image& Block::image() const { return region->image; }

bool Block::starts_emulated_ptwrite() const {
  constexpr std::string_view kMarker = "\x0f\x0bperf,ptwrite  ";
  if (!is_direct()) return false;
  const uint64_t end = next[0]->offset;
  return next[1]->offset == end + kMarker.size() && end + kMarker.size() <= region->file.size() &&
         std::memcmp(&region->file[end], kMarker.data(), kMarker.size()) == 0;
}

SharedBlocks::SharedBlocks(symbols::ImageStore& images, unsigned workers)
    : images_(images), store_(workers) {}

SharedBlocks::~SharedBlocks() = default;

Region* SharedBlocks::region_for(const RegionKey& key) {
  const auto& [image, begin, end, set] = key;
  const Region wanted{*image, image->bytes(), begin, end, set, image->switch_offset()};
  const std::lock_guard lock(mutex_);
  auto& region = regions_[key];
  if (!region) region = std::make_unique<Region>(wanted);
  return region.get();
}

BlockCache::BlockCache(SharedBlocks& shared)
    : shared_(shared), recent_(size_t{1} << kRecentBits), arena_(huge_pages()) {}

bool BlockCache::prepare(LoadedBlock& place, const View& view, const symbols::Image*& unreadable) {
  if (place.block->exit == isa::Exit::kElsewhere && !locate(place, view, unreadable)) return false;
  if (place.block->exit == isa::Exit::kUndecoded) decode(*place.block);
  if (place.block->is_direct() && place.block->plain_exit == isa::Exit::kUndecoded) {
    decode_run(*place.block);
  }
  return place.block->exit != isa::Exit::kInvalid;
}

Bytes BlockCache::bytes_at(uint64_t address, const View& view) const {
  const history::Mapping mapping = view.find(address);
  if (mapping.file == nullptr) return {};
  const symbols::Image& image = images().image(*mapping.file);
  const uint64_t offset = image.offset_of(mapping, address);
  if (offset >= image.bytes().size()) return {};
  const Bytes rest = image.bytes().subspan(offset);
  return rest.first(std::min<uint64_t>(rest.size(), mapping.end - address));
}

bool BlockCache::locate(LoadedBlock& place, const View& view, const symbols::Image*& unreadable) {
  const uint64_t address = place.address();
  Recent& recent = recent_[slot_of(address)];
  if (recent.address != address || recent.view_key != view.key()) {
    const history::Mapping mapping = view.find(address);
    if (mapping.file == nullptr) return false;
    const symbols::Image& image = images().image(*mapping.file);
    if (image.bytes().empty()) {
      unreadable = &image;
      return false;
    }
    const uint64_t offset = image.offset_of(mapping, address);
    const uint64_t begin = offset - std::min(offset, address - mapping.start);
    const uint64_t end = offset + (mapping.end - address);
    if (end <= offset) return false;
    const SharedBlocks::RegionKey key(&image, begin, end,
                                      symbols::instruction_set_for(image, view.set));
    Region*& region = regions_[key];
    if (region == nullptr) region = shared_.region_for(key);
    recent = {address, view.key(), {block_at(*region, offset), address - offset}};
  }
  place = recent.place;
  return true;
}

Block* BlockCache::block_at(Region& region, uint64_t offset) {
  const bool inside = offset >= region.begin && offset < region.end;
  return shared_.store_.find_or_add(
      &region, offset, inside ? isa::Exit::kUndecoded : isa::Exit::kElsewhere, numbers_);
}

void BlockCache::decode(Block& block) {
  Region& region = *block.region;
  const uint64_t limit = std::min<uint64_t>(region.end, region.file.size());
  uint64_t end = block.offset;
  isa::Instruction last;
  starts_.clear();
  while (last.exit == isa::Exit::kRunOn && end < limit && starts_.size() < kMaxInstructions) {
    const auto instruction = region.set == isa::InstructionSet::kX86Bits64
                                 ? shapes_.decode(region.file.subspan(end))
                                 : isa::decode_instruction(region.file.subspan(end), region.set);
    if (!instruction) break;
    last = *instruction;
    starts_.push_back(end - block.offset);
    end += last.length;
  }
  if (starts_.empty()) {
    block.exit = isa::Exit::kInvalid;
    return;
  }
  starts_.push_back(end - block.offset);
  const uint64_t target = end + last.displacement;
  const bool has_target = last.exit <= isa::Exit::kCall;
  if (has_target) {
    // Both are far from the cache, and one of them is likely to be needed next.
    shared_.store_.expect(&region, target);
    if (target < limit) __builtin_prefetch(&region.file[target]);
  }
  Block* const following = block_at(region, end);
  Block* const aimed_at = has_target ? block_at(region, target) : nullptr;

  const std::unique_lock held = shared_.store_.lock(block);
  if (block.exit != isa::Exit::kUndecoded) return;  // another worker was quicker
  auto* starts = std::pmr::polymorphic_allocator<uint16_t>(&arena_).allocate(starts_.size());
  std::ranges::copy(starts_, starts);
  block.next[0] = following;
  block.next[1] = aimed_at;
  block.count = starts_.size() - 1;
  block.last_offset = starts[block.last()];
  block.starts = starts;
  block.code = &region.file[block.offset];
  block.last_length = last.length;
  block.flags = last.flags;
  block.set = region.set;
  block.exit = last.exit;
  if (needs_trace(last.exit) && block.offset != region.switch_offset) block.plain_exit = last.exit;
}

// A direct branch is plain if a few more of them lead to a branch that needs the trace.
void BlockCache::decode_run(Block& block) {
  if (block.offset == block.region->switch_offset) return;
  Block* at = &block;
  for (int i = 0; i < Block::kMaxPlainRun && at->is_direct(); ++i) {
    if (at->starts_emulated_ptwrite()) return;
    at = at->next[1];
    if (at->exit == isa::Exit::kUndecoded) decode(*at);
  }
  if (needs_trace(at->exit)) block.plain_exit = isa::Exit(block.exit);
}

}  // namespace branchline::trace
