#include "symbols/dwarf/file.h"

#include <elf.h>
#include <zlib.h>

#include <string>

#include "files/expand.h"

namespace branchline::symbols::dwarf {
namespace {

// The section that a column of a package's index is about, or null if we have no use for it.
std::string_view* column_of(Sections& sections, uint64_t kind, bool is_standard) {
  constexpr uint64_t kInfo = 1, kAbbrev = 3, kStrOffsets = 6, kRnglists = 8;
  switch (kind) {
    case kInfo: return &sections.info;
    case kAbbrev: return &sections.abbrev;
    case kStrOffsets: return &sections.str_offsets;
    case kRnglists: return is_standard ? &sections.rnglists : nullptr;
    default: return nullptr;
  }
}

}  // namespace

File::File(std::unique_ptr<files::Binary> binary, Kind kind)
    : binary_(files::with_zstd_sections_expanded(std::move(binary))), parts_(1) {
  if (binary_ == nullptr || binary_->sections().empty()) return;
  encoding_.is_big_endian = binary_->bytes()[EI_DATA] == ELFDATA2MSB;
  const std::string suffix = kind == Kind::kSplit ? ".dwo" : "";
  const auto first = [&](const std::string& name) {
    const std::vector<std::string_view> found = all_named(name);
    return found.empty() ? std::string_view() : found[0];
  };
  Sections sections{.encoding = encoding_,
                    .abbrev = first("abbrev" + suffix),
                    .str = first("str" + suffix),
                    .str_offsets = first("str_offsets" + suffix),
                    .rnglists = first("rnglists" + suffix)};
  if (kind == Kind::kSplit) {
    index_ = first("cu_index");
  } else {
    sections.ranges = first("ranges");
    sections.addr = first("addr");
    sections.line = first("line");
    sections.line_str = first("line_str");
  }
  const std::vector<std::string_view> infos = all_named("info" + suffix);
  parts_.assign(std::max<size_t>(infos.size(), 1), sections);
  for (size_t i = 0; i < infos.size(); ++i) parts_[i].info = infos[i];
}

std::vector<std::string_view> File::all_named(std::string_view name) {
  const std::string plain = ".debug_" + std::string(name);
  const std::string packed = ".zdebug_" + std::string(name);
  std::vector<std::string_view> found;
  for (const files::Binary::Section& section : binary_->sections()) {
    if (section.name != plain && section.name != packed) continue;
    Cursor contents(binary_->contents(section), 0, encoding_);
    if ((section.flags & SHF_COMPRESSED) != 0) {
      const unsigned word = binary_->is_64_bit() ? 8 : 4;
      contents.take(word);  // the method
      const uint64_t size = contents.number(word);
      contents.take(word);  // the alignment
      found.push_back(inflated(contents.rest(), size));
    } else if (section.name == packed) {
      contents.take(4);  // "ZLIB"
      contents.encoding.is_big_endian = true;
      const uint64_t size = contents.number(8);
      found.push_back(inflated(contents.rest(), size));
    } else {
      found.push_back(contents.rest());
    }
  }
  return found;
}

std::string_view File::inflated(std::string_view packed, uint64_t size) {
  constexpr uint64_t kBestRatio = 1032;  // of deflate
  if (size / kBestRatio > packed.size()) return {};
  auto room = std::make_unique_for_overwrite<char[]>(size);
  uLongf filled = size;
  if (uncompress(reinterpret_cast<Bytef*>(room.get()), &filled,
                 reinterpret_cast<const Bytef*>(packed.data()), packed.size()) != Z_OK) {
    return {};
  }
  return {inflated_.emplace_back(std::move(room)).get(), filled};
}

// The index is a hash table of IDs, the row of each, and two tables of offsets and sizes.
std::optional<Sections> File::packaged(uint64_t id) const {
  constexpr uint64_t kHeaderSize = 16, kMostColumns = 16;
  const auto at = [&](uint64_t offset, unsigned size) {
    return Cursor(index_, offset, encoding_).number(size);
  };
  const uint64_t columns = at(4, 4);
  const uint64_t rows = at(8, 4);
  const uint64_t slots = at(12, 4);
  if (slots > index_.size() || columns > kMostColumns) return std::nullopt;

  uint64_t row = 0;
  for (uint64_t probe = 0; probe < slots && row == 0; ++probe) {
    const uint64_t slot = (id + probe * (id >> 32 | 1)) & (slots - 1);
    const uint64_t filled = at(kHeaderSize + 8 * slots + 4 * slot, 4);
    if (filled == 0) break;
    if (at(kHeaderSize + 8 * slot, 8) == id) row = filled;
  }
  if (row == 0) return std::nullopt;

  Sections sections = parts_[0];
  for (uint64_t column = 0; column < columns; ++column) {
    const auto cell = [&](uint64_t line) {
      return at(kHeaderSize + 12 * slots + 4 * (line * columns + column), 4);
    };
    if (std::string_view* section = column_of(sections, cell(0), at(0, 2) == 5)) {
      *section = Cursor(*section, cell(row), encoding_).take(cell(rows + row));
    }
  }
  return sections;
}

}  // namespace branchline::symbols::dwarf
