#include "files/binary.h"

#include <gelf.h>

#include <algorithm>
#include <map>
#include <optional>

namespace branchline::files {
namespace {

constexpr size_t kRecordedIdSize = 20;  // a recording cuts longer IDs, and may pad shorter ones

void start_libelf() { [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT); }

std::string_view string_at(std::string_view table, size_t offset) {
  if (offset >= table.size()) return {};
  table.remove_prefix(offset);
  return table.substr(0, table.find('\0'));
}

std::string build_id_in(Elf_Data* notes) {
  GElf_Nhdr note;
  size_t name = 0;
  size_t value = 0;
  for (size_t at = 0; (at = gelf_getnote(notes, at, &note, &name, &value)) != 0;) {
    const std::string_view text(static_cast<const char*>(notes->d_buf), notes->d_size);
    if (note.n_type == NT_GNU_BUILD_ID && string_at(text, name) == "GNU") {
      return std::string(text.substr(value, std::min<size_t>(note.n_descsz, kRecordedIdSize)));
    }
  }
  return {};
}

std::optional<GElf_Rela> relocation_in(Elf_Data* table, int index) {
  GElf_Rela with_addend;
  GElf_Rel plain;
  // libelf refuses the call that does not suit the section's type.
  if (gelf_getrela(table, index, &with_addend) != nullptr) return with_addend;
  if (gelf_getrel(table, index, &plain) == nullptr) return std::nullopt;
  return GElf_Rela{plain.r_offset, plain.r_info, 0};
}

}  // namespace

std::unique_ptr<Binary> Binary::open(const std::string& path) {
  return of(Contents::open_stored(path));
}

std::unique_ptr<Binary> Binary::of(std::shared_ptr<const Contents> contents) {
  auto binary = contents != nullptr ? view(contents->bytes()) : nullptr;
  if (binary != nullptr) binary->file_ = std::move(contents);
  return binary;
}

std::unique_ptr<Binary> Binary::view(Bytes bytes) {
  start_libelf();
  // libelf only reads from it, until libdw has it decompress a section.
  Elf* elf = elf_memory(reinterpret_cast<char*>(const_cast<uint8_t*>(bytes.data())), bytes.size());
  return elf != nullptr ? std::make_unique<Binary>(elf) : nullptr;
}

Binary::Binary(Elf* elf) : elf_(elf) {
  size_t size = 0;
  if (const char* start = elf_rawfile(elf_, &size)) {
    bytes_ = {reinterpret_cast<const uint8_t*>(start), size};
  }
  GElf_Ehdr header;
  if (elf_kind(elf_) != ELF_K_ELF || gelf_getehdr(elf_, &header) == nullptr) return;
  is_64_bit_ = gelf_getclass(elf_) == ELFCLASS64;
  machine_ = header.e_machine;
  read_sections();
  read_segments();
  build_id_ = read_build_id();
}

Binary::~Binary() { elf_end(elf_); }

void Binary::read_segments() {
  const bool is_debug_file = section(".text", SHT_NOBITS) != nullptr;
  GElf_Phdr header;
  for (int i = 0; gelf_getphdr(elf_, i, &header) != nullptr; ++i) {
    if (header.p_type != PT_LOAD) continue;
    // A debug file has lost the offsets that maps refer to. Linkers put each segment at the first
    // one that suits its address.
    if (is_debug_file && !segments_.empty() && header.p_align != 0) {
      const uint64_t free = segments_.back().file_offset + segments_.back().memory_size;
      header.p_offset = free + (header.p_vaddr - free) % header.p_align;
    }
    segments_.push_back({header.p_vaddr, header.p_offset, header.p_filesz, header.p_memsz,
                         (header.p_flags & PF_X) != 0});
  }
}

void Binary::read_sections() {
  size_t names_index = 0;
  if (elf_getshdrstrndx(elf_, &names_index) != 0) return;
  const std::string_view names = contents(names_index);
  GElf_Shdr header;
  for (size_t i = 0; gelf_getshdr(elf_getscn(elf_, i), &header) != nullptr; ++i) {
    sections_.push_back({string_at(names, header.sh_name), header.sh_type, header.sh_link,
                         header.sh_flags, header.sh_addr, header.sh_offset, header.sh_entsize, i,
                         header.sh_size});
  }
}

std::string Binary::read_build_id() const {
  for (const Section& section : sections_) {
    if (section.type != SHT_NOTE) continue;
    std::string id = build_id_in(elf_getdata(elf_getscn(elf_, section.index), nullptr));
    if (!id.empty()) return id;
  }
  // The kernel reads the segments, so it records an ID even for a file without sections.
  GElf_Phdr header;
  for (int i = 0; gelf_getphdr(elf_, i, &header) != nullptr; ++i) {
    if (header.p_type != PT_NOTE) continue;
    std::string id =
        build_id_in(elf_getdata_rawchunk(elf_, header.p_offset, header.p_filesz, ELF_T_NHDR));
    if (!id.empty()) return id;
  }
  return {};
}

bool Binary::fits(std::string_view recorded_id) const {
  if (recorded_id.empty() || recorded_id == build_id_) return true;
  return !build_id_.empty() && recorded_id.size() == kRecordedIdSize &&
         recorded_id.starts_with(build_id_) &&
         recorded_id.find_first_not_of('\0', build_id_.size()) == std::string_view::npos;
}

const Segment* Binary::segment_at(uint64_t address) const {
  for (const Segment& segment : segments_) {
    const uint64_t size = std::max(segment.memory_size, segment.file_size);
    if (address >= segment.address && address - segment.address < size) return &segment;
  }
  return nullptr;
}

uint64_t Binary::word_at(uint64_t address) const {
  const Segment* segment = segment_at(address);
  if (segment == nullptr || address - segment->address >= segment->file_size) return 0;
  const uint64_t offset = address - segment->address + segment->file_offset;
  if (offset > bytes_.size() || bytes_.size() - offset < sizeof(uint64_t)) return 0;
  return is_64_bit_ ? load<uint64_t>(&bytes_[offset]) : load<uint32_t>(&bytes_[offset]);
}

const Binary::Section* Binary::section(std::string_view name) const {
  for (const Section& section : sections_) {
    if (section.name == name) return &section;
  }
  return nullptr;
}

const Binary::Section* Binary::section(std::string_view name, uint32_t type) const {
  const Section* found = section(name);
  return found != nullptr && found->type == type ? found : nullptr;
}

std::string_view Binary::contents(size_t section) const {
  const Elf_Data* data = elf_rawdata(elf_getscn(elf_, section), nullptr);
  if (data == nullptr || data->d_buf == nullptr) return {};
  return {static_cast<const char*>(data->d_buf), data->d_size};
}

Binary::DebugLink Binary::debug_link() const {
  const Section* section = this->section(".gnu_debuglink");
  const std::string_view link = section != nullptr ? contents(*section) : "";
  if (link.size() <= sizeof(uint32_t)) return {};
  auto checksum = load<uint32_t>(reinterpret_cast<const uint8_t*>(link.data()) + link.size() - 4);
  if (bytes_[EI_DATA] == ELFDATA2MSB) checksum = __builtin_bswap32(checksum);
  return {std::string(string_at(link, 0)), checksum};
}

Binary::SharedDebugLink Binary::shared_debug_link() const {
  const Section* section = this->section(".gnu_debugaltlink");
  const std::string_view link = section != nullptr ? contents(*section) : "";
  const std::string_view path = string_at(link, 0);
  if (path.size() + 1 >= link.size()) return {};
  return {std::string(path), std::string(link.substr(path.size() + 1, kRecordedIdSize))};
}

std::vector<Binary::ElfSymbol> Binary::symbols(const Section& table) const {
  Elf_Data* data = elf_getdata(elf_getscn(elf_, table.index), nullptr);
  if (data == nullptr) return {};
  const std::string_view names = contents(table.link);
  std::vector<ElfSymbol> symbols;
  symbols.reserve(data->d_size / (is_64_bit_ ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym)));
  GElf_Sym symbol;
  for (int i = 0; gelf_getsym(data, i, &symbol) != nullptr; ++i) {
    symbols.push_back({string_at(names, symbol.st_name), symbol.st_value, symbol.st_size,
                       symbol.st_shndx, static_cast<uint8_t>(GELF_ST_TYPE(symbol.st_info)),
                       static_cast<uint8_t>(GELF_ST_BIND(symbol.st_info)),
                       static_cast<uint8_t>(GELF_ST_VISIBILITY(symbol.st_other))});
  }
  return symbols;
}

std::vector<Binary::SlotTarget> Binary::slot_targets(std::span<const uint64_t> addresses) const {
  if (addresses.empty()) return {};
  const auto [lowest, highest] = std::ranges::minmax(addresses);
  std::map<uint64_t, SlotTarget> slots;
  for (const Section& table : sections_) {
    if ((table.type != SHT_RELA && table.type != SHT_REL) || (table.flags & SHF_ALLOC) == 0)
      continue;
    Elf_Data* relocations = elf_getdata(elf_getscn(elf_, table.index), nullptr);
    Elf_Data* symbols = elf_getdata(elf_getscn(elf_, table.link), nullptr);
    const std::string_view names =
        table.link < sections_.size() ? contents(sections_[table.link].link) : "";
    for (int i = 0; const auto relocation = relocation_in(relocations, i); ++i) {
      const auto [slot, info, addend] = *relocation;
      if (slot < lowest || slot > highest) continue;
      if (GElf_Sym symbol; GELF_R_SYM(info) == 0) {
        slots[slot].address = table.type == SHT_RELA ? addend : word_at(slot);
      } else if (gelf_getsym(symbols, static_cast<int>(GELF_R_SYM(info)), &symbol) != nullptr) {
        slots[slot] = {string_at(names, symbol.st_name),
                       symbol.st_shndx != SHN_UNDEF ? symbol.st_value : 0};
      }
    }
  }
  std::vector<SlotTarget> targets;
  for (const uint64_t address : addresses) targets.push_back(slots[address]);
  return targets;
}

}  // namespace branchline::files
