#include "files/module.h"

#include <elf.h>
#include <zlib.h>

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "files/expand.h"

namespace branchline::files {
namespace {

// What changes is appended to a copy of the file, and the headers are pointed at that.
class ModuleLinker {
 public:
  ModuleLinker(const Binary& module, std::string_view name)
      : module_(module), name_(name), file_(as_text(module.bytes())) {
    header_ = get<Elf64_Ehdr>(0);
    for (size_t index = 0; index < module.sections().size(); ++index)
      sections_.push_back(get<Elf64_Shdr>(header_at(index)));
  }

  std::string link() && {
    for (size_t index = 0; index < sections_.size(); ++index) {
      if (is_debug(index) && (sections_[index].sh_flags & SHF_COMPRESSED) != 0)
        inflate(sections_[index]);
    }
    const Elf64_Phdr code = lay_out_code();
    for (const Elf64_Shdr& section : sections_) {
      if (section.sh_type == SHT_SYMTAB) place_symbols(section);
    }
    for (const Elf64_Shdr& section : sections_) {
      if (section.sh_type == SHT_RELA) relocate(section);
    }
    for (size_t index = 0; index < sections_.size(); ++index)
      put(header_at(index), sections_[index]);
    header_.e_type = ET_EXEC;
    header_.e_phoff = grow(sizeof code);
    header_.e_phentsize = sizeof code;
    header_.e_phnum = 1;
    put(header_.e_phoff, code);
    put(0, header_);
    return std::move(file_);
  }

 private:
  void require(bool holds) const {
    if (!holds) throw Error("{}: the module is damaged", name_);
  }
  void require_bytes(uint64_t offset, uint64_t size) const {
    require(offset <= file_.size() && size <= file_.size() - offset);
  }
  template <typename T>
  T get(uint64_t offset) const {
    require_bytes(offset, sizeof(T));
    return load<T>(reinterpret_cast<const uint8_t*>(&file_[offset]));
  }
  template <typename T>
  void put(uint64_t offset, const T& value) {
    require_bytes(offset, sizeof value);
    std::memcpy(&file_[offset], &value, sizeof value);
  }
  // Returns where the new bytes start.
  uint64_t grow(uint64_t size, uint64_t alignment = 8) {
    const uint64_t most = std::min(kLargestExpanded, kMostElfExpansion * module_.bytes().size());
    const uint64_t start = (file_.size() + alignment - 1) / alignment * alignment;
    require(size <= most && start <= most - size);
    file_.resize(start + size);
    return start;
  }

  uint64_t header_at(size_t index) const { return header_.e_shoff + index * sizeof(Elf64_Shdr); }
  bool is_debug(size_t index) const {
    return module_.sections()[index].name.starts_with(".debug_");
  }

  void inflate(Elf64_Shdr& section) {
    require_bytes(section.sh_offset, section.sh_size);
    require(section.sh_size >= sizeof(Elf64_Chdr));
    uLongf size = get<Elf64_Chdr>(section.sh_offset).ch_size;
    const uint64_t start = grow(size);
    auto* bytes = reinterpret_cast<Bytef*>(file_.data());
    require(uncompress(bytes + start, &size, bytes + section.sh_offset + sizeof(Elf64_Chdr),
                       section.sh_size - sizeof(Elf64_Chdr)) == Z_OK);
    section.sh_offset = start;
    section.sh_size = size;
    section.sh_flags &= ~uint64_t{SHF_COMPRESSED};
  }

  Elf64_Phdr lay_out_code() {
    constexpr uint64_t kPage = 4096;
    constexpr uint64_t kCode = SHF_ALLOC | SHF_EXECINSTR;
    const uint64_t start = grow(0, kPage);
    for (size_t index = 0; index < sections_.size(); ++index) {
      Elf64_Shdr& section = sections_[index];
      section.sh_addr = 0;
      if ((section.sh_flags & kCode) != kCode ||
          module_.sections()[index].name.starts_with(".init"))
        continue;
      const uint64_t offset =
          grow(section.sh_size, std::clamp<uint64_t>(section.sh_addralign, 1, kPage));
      if (section.sh_type != SHT_NOBITS) {
        require_bytes(section.sh_offset, section.sh_size);
        std::memmove(&file_[offset], &file_[section.sh_offset], section.sh_size);
      }
      section.sh_offset = offset;
      section.sh_addr = kModuleAddress + (offset - start);
    }
    const uint64_t size = file_.size() - start;
    return {PT_LOAD, PF_R | PF_X, start, kModuleAddress, kModuleAddress, size, size, kPage};
  }

  void place_symbols(const Elf64_Shdr& table) {
    for (uint64_t index = 0; index < table.sh_size / sizeof(Elf64_Sym); ++index) {
      const uint64_t at = table.sh_offset + index * sizeof(Elf64_Sym);
      auto symbol = get<Elf64_Sym>(at);
      if (symbol.st_shndx < sections_.size()) symbol.st_value += sections_[symbol.st_shndx].sh_addr;
      put(at, symbol);
    }
  }

  // Only what DWARF needs, and x86's calls, which would otherwise pass for jumps.
  void relocate(const Elf64_Shdr& table) {
    require(table.sh_info < sections_.size() && table.sh_link < sections_.size());
    const Elf64_Shdr& section = sections_[table.sh_info];
    if (!is_debug(table.sh_info) && section.sh_addr == 0) return;
    const bool is_x86 = header_.e_machine == EM_X86_64;
    for (uint64_t index = 0; index < table.sh_size / sizeof(Elf64_Rela); ++index) {
      const auto entry = get<Elf64_Rela>(table.sh_offset + index * sizeof(Elf64_Rela));
      const auto symbol = get<Elf64_Sym>(sections_[table.sh_link].sh_offset +
                                         ELF64_R_SYM(entry.r_info) * sizeof(Elf64_Sym));
      const uint64_t value = symbol.st_value + entry.r_addend;
      const uint64_t at = section.sh_offset + entry.r_offset;
      const uint32_t type = ELF64_R_TYPE(entry.r_info);
      require(entry.r_offset < section.sh_size);
      if (type == (is_x86 ? R_X86_64_64 : R_AARCH64_ABS64)) {
        put(at, value);
      } else if (type == (is_x86 ? R_X86_64_32 : R_AARCH64_ABS32)) {
        put(at, static_cast<uint32_t>(value));
      } else if (is_x86 && (type == R_X86_64_PC32 || type == R_X86_64_PLT32)) {
        put(at, static_cast<uint32_t>(value - section.sh_addr - entry.r_offset));
      }
    }
  }

  const Binary& module_;
  std::string_view name_;
  std::string file_;
  Elf64_Ehdr header_{};
  std::vector<Elf64_Shdr> sections_;
};

}  // namespace

bool is_module(const Binary& binary) {
  return binary.segments().empty() && binary.section(".gnu.linkonce.this_module") != nullptr &&
         binary.section(".text", SHT_PROGBITS) != nullptr;
}

std::string link_module(std::unique_ptr<Binary> module, std::string_view name) {
  if (!module->is_64_bit() || module->bytes()[EI_DATA] != ELFDATA2LSB ||
      (module->machine() != EM_X86_64 && module->machine() != EM_AARCH64)) {
    throw Error("{}: only modules for x86-64 and AArch64 are supported", name);
  }
  module = with_zstd_sections_expanded(std::move(module));
  return ModuleLinker(*module, name).link();
}

}  // namespace branchline::files
