#include "symbols/block_map.h"

#include <elf.h>

#include <algorithm>
#include <tuple>
#include <unordered_set>

#include "base/error.h"
#include "base/fields.h"

namespace branchline::symbols {
namespace {

constexpr uint32_t kBlockMapSection = 0x6fff4c0a;
constexpr uint32_t kUnversionedBlockMapSection = 0x6fff4c08;  // up to clang 14

bool is_block_map(const files::Binary::Section& section) {
  return section.type == kBlockMapSection || section.type == kUnversionedBlockMapSection;
}

// Reads the functions of one section.
class BlockMapReader {
 public:
  using Block = BlockMap::Block;

  BlockMapReader(const files::Binary& binary, const files::Binary::Section& section,
                 const std::string& name)
      : binary_(binary),
        name_(name),
        is_versioned_(section.type == kBlockMapSection),
        fields_(contents_of(section), "basic block address map", name.c_str(), section.file_offset,
                binary.bytes()[EI_DATA] == ELFDATA2MSB) {}

  bool at_end() const { return fields_.rest().empty(); }
  unsigned version() const { return version_; }

  // The entry comes first. There are none if the linker discarded the function.
  std::vector<Block> next_function() {
    if (is_versioned_) read_header();
    std::vector<Block> blocks;
    bool is_placed = true;
    for (uint64_t parts = has(kSeveralParts) ? number() : 1; parts > 0; --parts) {
      is_placed &= read_part(blocks);
    }
    skip_estimates(blocks.size());
    if (!is_placed) blocks.clear();
    return blocks;
  }

 private:
  static constexpr unsigned kNewestVersion = 5;
  enum Feature : uint16_t {
    kEntryCount = 1 << 0,
    kFrequencies = 1 << 1,
    kProbabilities = 1 << 2,
    kSeveralParts = 1 << 3,
    kNoBlocks = 1 << 4,
    kCallSites = 1 << 5,
    kHashes = 1 << 6,
    kPostLinkCounts = 1 << 7,
    kFirstUnknown = 1 << 8,
  };
  static constexpr uint64_t kLandingPad = 1 << 2;
  static constexpr uint64_t kCanFallThrough = 1 << 3;

  Bytes contents_of(const files::Binary::Section& section) const {
    const std::string_view contents = binary_.contents(section);
    return {reinterpret_cast<const uint8_t*>(contents.data()), contents.size()};
  }

  bool has(Feature feature) const { return (features_ & feature) != 0; }

  uint64_t number() {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const uint64_t byte = fields_.u8();
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    fields_.fail("has a number of more than 64 bits");
  }

  void skip_numbers(unsigned count) {
    for (; count > 0; --count) number();
  }

  // Nothing says how long a function's entry is, so an unknown field cannot be passed over.
  void read_header() {
    version_ = fields_.u8();
    if (version_ > kNewestVersion) {
      throw Error("{} has a basic block address map of version {}; the newest that is known is {}",
                  name_, version_, kNewestVersion);
    }
    features_ = version_ >= 5 ? fields_.u16() : fields_.u8();
    if (features_ >= kFirstUnknown) {
      throw Error("{} has a basic block address map with unknown features, {:#x}", name_,
                  features_ & ~(kFirstUnknown - 1));
    }
  }

  // Returns whether the part lies in the file's code.
  bool read_part(std::vector<Block>& blocks) {
    const uint64_t address = binary_.is_64_bit() ? fields_.u64() : fields_.u32();
    const uint64_t count = number();
    const files::Segment* segment = binary_.segment_at(address);
    const bool is_placed = address != 0 && segment != nullptr && segment->executable;
    const uint64_t base = is_placed ? address - segment->address + segment->file_offset : 0;
    uint64_t end = base;
    for (uint64_t index = 0; index < count && !has(kNoBlocks); ++index) {
      const uint64_t id = version_ >= 2 ? number() : index;
      const uint64_t start = (version_ >= 1 ? end : base) + number();
      // Calls divide a block into pieces, each with its size.
      uint64_t size = 0;
      for (uint64_t calls = has(kCallSites) ? number() : 0; calls > 0; --calls) size += number();
      size += number();
      const uint64_t flags = number();
      if (has(kHashes)) fields_.u64();
      const uint64_t limit = binary_.bytes().size();
      if (is_placed && (start > limit || size > std::min<uint64_t>(limit - start, UINT32_MAX))) {
        fields_.fail("has a block outside the file");
      }
      blocks.push_back({.start = start,
                        .size = static_cast<uint32_t>(size),
                        .id = static_cast<uint32_t>(id),
                        .is_entry = blocks.empty(),
                        .is_landing_pad = (flags & kLandingPad) != 0,
                        .can_fall_through = (flags & kCanFallThrough) != 0});
      end = start + size;
    }
    return is_placed;
  }

  // What the compiler believed about frequencies, which -pgo-analysis-map adds.
  void skip_estimates(size_t blocks) {
    if (has(kEntryCount)) number();
    if (!has(kFrequencies) && !has(kProbabilities)) return;
    const unsigned post_link = has(kPostLinkCounts) ? 1 : 0;
    for (; blocks > 0; --blocks) {
      skip_numbers((has(kFrequencies) ? 1 : 0) + post_link);
      for (uint64_t successors = has(kProbabilities) ? number() : 0; successors > 0; --successors) {
        skip_numbers(2 + post_link);
      }
    }
  }

  const files::Binary& binary_;
  const std::string& name_;
  bool is_versioned_;
  Fields fields_;
  unsigned version_ = 0;
  uint16_t features_ = 0;
};

}  // namespace

bool has_block_map(const files::Binary& binary) {
  return std::ranges::any_of(binary.sections(), is_block_map);
}

BlockMap read_block_map(const files::Binary& binary, const std::string& name) {
  using Block = BlockMap::Block;
  BlockMap map;
  std::unordered_set<uint64_t> entries;
  // The linker makes a section for each section of code.
  for (const files::Binary::Section& section : binary.sections()) {
    if (!is_block_map(section)) continue;
    for (BlockMapReader reader(binary, section, name); !reader.at_end();) {
      const std::vector<Block> blocks = reader.next_function();
      const bool has_code = std::ranges::any_of(blocks, [](auto& one) { return one.size != 0; });
      // Functions that the linker folded into one may each have kept their entry.
      if (!has_code || !entries.insert(blocks.front().start).second) continue;
      for (Block block : blocks) {
        block.function = map.entries.size();
        map.blocks.push_back(block);
      }
      map.entries.push_back(blocks.front().start);
      map.oldest_version = std::min(map.oldest_version, reader.version());
    }
  }
  // An empty block at the end of a function has the start of the next.
  const auto place = [&](const Block& block) {
    return std::tuple(block.start, block.size != 0, map.entries[block.function]);
  };
  if (!std::ranges::is_sorted(map.blocks, {}, place))
    std::ranges::stable_sort(map.blocks, {}, place);
  return map;
}

}  // namespace branchline::symbols
