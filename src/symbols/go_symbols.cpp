// Go's runtime needs the name and bounds of each function, so stripping leaves its table alone.

#include <elf.h>

#include <algorithm>
#include <optional>

#include "symbols/symbol_readers.h"

namespace branchline::symbols {
namespace {

// The first word of the table, by the version of Go that brought the layout in.
constexpr uint32_t kGo2 = 0xfffffffb, kGo16 = 0xfffffffa, kGo18 = 0xfffffff0, kGo20 = 0xfffffff1;
constexpr size_t kFixedHeaderSize = 8;

class GoTable {
 public:
  GoTable(std::string_view bytes, uint64_t address, size_t word_size)
      : bytes_(bytes), address_(address), word_size_(word_size) {}

  bool has_header() const {
    const uint64_t magic = number(0, 4);
    const uint64_t instruction_size = number(6, 1);
    return (magic == kGo2 || magic == kGo16 || magic == kGo18 || magic == kGo20) &&
           number(4, 2) == 0 && instruction_size != 0 && instruction_size <= 4 &&
           number(7, 1) == word_size_ && field(0) != 0 && field(0) < bytes_.size() / 8;
  }

  void read(const files::Binary& binary, SymbolTable& table) const {
    const uint64_t magic = number(0, 4);
    const bool is_relative = magic == kGo18 || magic == kGo20;
    const size_t size = is_relative ? 4 : word_size_;  // of an address or offset in the list
    const uint64_t names = magic == kGo2 ? 0 : field(is_relative ? 3 : 2);
    const uint64_t records = magic == kGo2 ? 0 : field(is_relative ? 7 : 6);
    const uint64_t list = magic == kGo2 ? kFixedHeaderSize + word_size_ : records;
    const uint64_t base = is_relative ? text_start(binary) : 0;
    for (uint64_t i = 0, at = list; i < field(0); ++i, at += 2 * size) {
      const uint64_t start = base + number(at, size);
      const uint64_t end = base + number(at + 2 * size, size);
      const uint64_t record = records + number(at + size, size);
      const std::string_view name = text(names + number(record + size, 4));
      const files::Segment* segment = binary.segment_at(start);
      if (segment == nullptr || !segment->executable || end <= start || name.empty()) continue;
      table.add({name, start - segment->address + segment->file_offset, end - start,
                 SymbolTable::Binding::kLocal});
    }
  }

 private:
  // 0 past the end.
  uint64_t number(uint64_t offset, size_t size) const {
    uint64_t value = 0;
    if (offset < bytes_.size()) bytes_.copy(reinterpret_cast<char*>(&value), size, offset);
    return value;
  }

  uint64_t field(size_t index) const {
    return number(kFixedHeaderSize + index * word_size_, word_size_);
  }

  std::string_view text(uint64_t offset) const {
    const std::string_view rest = bytes_.substr(std::min<uint64_t>(offset, bytes_.size()));
    return rest.substr(0, rest.find('\0'));
  }

  // A relocation may fill it in. Where the header has none, it is in the module's record, which
  // starts with the table's address and has it after six slices and three words.
  uint64_t text_start(const files::Binary& binary) const {
    if (field(2) != 0) return field(2);
    const files::Binary::Section* module = binary.section(".go.module");
    const uint64_t slot = module != nullptr ? module->address + 22 * word_size_
                                            : address_ + kFixedHeaderSize + 2 * word_size_;
    const uint64_t relocated = binary.slot_targets({&slot, 1})[0].address;
    return relocated != 0 ? relocated : binary.word_at(slot);
  }

  std::string_view bytes_;
  uint64_t address_;
  size_t word_size_;
};

std::optional<GoTable> find_table(const files::Binary& binary) {
  const size_t word_size = binary.is_64_bit() ? 8 : 4;
  // The system's linker merges the table into another section.
  for (const std::string_view name : {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"}) {
    const files::Binary::Section* section = binary.section(name, SHT_PROGBITS);
    if (section == nullptr || (!name.ends_with(".gopclntab") && !is_go(binary))) continue;
    const std::string_view bytes = binary.contents(*section);
    for (size_t at = 0; at < bytes.size(); at += word_size) {
      const GoTable table(bytes.substr(at), section->address + at, word_size);
      if (table.has_header()) return table;
    }
  }
  return std::nullopt;
}

}  // namespace

bool is_go(const files::Binary& binary) {
  return binary.section(".go.buildinfo") != nullptr ||
         binary.section(".note.go.buildid") != nullptr;
}

void read_go_symbols(const files::Binary& binary, SymbolTable& table) {
  if (const auto found = find_table(binary)) found->read(binary, table);
}

}  // namespace branchline::symbols
