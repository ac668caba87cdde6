#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "query/counts/branch_range_table.h"
#include "query/counts/targets.h"
#include "query/session.h"
#include "trace/block.h"

// A place is a target's number and an offset in one word, so one table counts all targets. In a
// program the offset is into its file. The kernel's file may be missing, so there it is from the
// symbol whose address the recording has, and in a module from its start.
namespace branchline::query::counts {

constexpr int kOffsetBits = 40;

constexpr uint32_t target_at(uint64_t place) { return place >> kOffsetBits; }
constexpr uint64_t offset_at(uint64_t place) { return place & ((uint64_t{1} << kOffsetBits) - 1); }
constexpr bool in_one_target(uint64_t one, uint64_t other) { return target_at(one ^ other) == 0; }

// A mapping, reduced to what turns its addresses into places.
struct Region {
  uint64_t start = 0;
  uint64_t size = 0;
  uint64_t bias = 0;
  bool is_target = false;
  const symbols::Image* image = nullptr;

  bool contains(uint64_t address) const { return address - start < size; }
  uint64_t place_of(uint64_t address) const { return is_target ? address + bias : kOutside; }
  // Of a program.
  uint64_t offset_of(uint64_t address) const { return offset_at(address + bias); }
};

// Finds the places of one worker's addresses.
class Places {
 public:
  Places(Session& session, const TargetOf& target_of);

  void use(const history::Memory& memory) {
    if (memory.version != memory_.version) regions_ = {};
    memory_ = memory;
  }

  Region region_of(uint64_t address) {
    if (address == 0) return {.size = 1};
    for (const Region& region : regions_) {
      if (region.contains(address)) return region;
    }
    return look_up(address);
  }

  // Of the block's first instruction.
  uint64_t place_of(const trace::Block& block) {
    if (block.region != last_region_) [[unlikely]]
      enter(block);
    if (last_is_kernel_) [[unlikely]]
      return place_in_kernel(block);
    return last_target_ != kNoTarget ? uint64_t{last_target_} << kOffsetBits | block.offset
                                     : kOutside;
  }

  // An image that a place of the target was in.
  const symbols::Image& image_of(uint32_t target) const { return *images_[target]; }
  void add_images_to(std::set<const symbols::Image*>& images) const;

 private:
  uint32_t target_of(const symbols::Image& image);
  Region look_up(uint64_t address);
  Region placed(Region region, const history::File& file);
  Region kernel_region(const history::Mapping& mapping, uint64_t address);
  void enter(const trace::Block& block);
  uint64_t place_in_kernel(const trace::Block& block);

  Session& session_;
  const TargetOf& target_of_;
  history::Memory memory_;
  std::array<Region, 8> regions_{};  // the last that were looked up in `memory_`
  size_t next_region_ = 0;
  std::unordered_map<const symbols::Image*, uint32_t> verdicts_;
  std::vector<const symbols::Image*> images_;                 // by target
  std::optional<std::vector<const history::File*>> modules_;  // by address

  const trace::Region* last_region_ = nullptr;
  uint32_t last_target_ = kNoTarget;
  bool last_is_kernel_ = false;
};

}  // namespace branchline::query::counts
