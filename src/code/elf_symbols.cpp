#include <elf.h>

#include "code/symbol_readers.h"

namespace branchline::code {
namespace {

using ElfSymbol = Binary::ElfSymbol;
using Section = Binary::Section;

SymbolTable::Binding binding_of(const ElfSymbol& symbol) {
  if (symbol.binding == STB_WEAK) return SymbolTable::Binding::kWeak;
  return symbol.binding == STB_GLOBAL ? SymbolTable::Binding::kGlobal
                                      : SymbolTable::Binding::kLocal;
}

// "$x", "$d.1" and the like only tell Arm code from data.
bool is_arm_mapping_symbol(std::string_view name) {
  name = name.substr(0, name.find('.'));
  return name == "$a" || name == "$d" || name == "$t" || name == "$x";
}

bool is_wanted(const ElfSymbol& symbol, const Section& section, uint16_t machine) {
  if (symbol.name.empty() || (section.flags & SHF_ALLOC) == 0) return false;
  if ((machine == EM_ARM || machine == EM_AARCH64) && is_arm_mapping_symbol(symbol.name)) {
    return false;
  }
  if (symbol.type != STT_NOTYPE) {
    return symbol.type == STT_FUNC || symbol.type == STT_GNU_IFUNC || symbol.type == STT_OBJECT;
  }
  // A label, as in code written in assembly.
  return symbol.visibility != STV_HIDDEN && symbol.visibility != STV_INTERNAL &&
         (section.name.find("text") != std::string_view::npos ||
          section.name.find("data") != std::string_view::npos);
}

// `place` turns a symbol's address and section into its start.
template <typename Place>
void add_symbols(const Binary& names, const Section* symbols, const Binary& layout,
                 SymbolTable& table, Place place) {
  if (symbols == nullptr) return;
  for (const ElfSymbol& symbol : names.symbols(*symbols)) {
    if (symbol.section >= names.sections().size() || symbol.section >= SHN_LORESERVE) continue;
    const Section* section = &names.sections()[symbol.section];
    // A debug file keeps the sections' headers, but not their places in the file.
    if (section->type == SHT_NOBITS && symbol.section < layout.sections().size()) {
      section = &layout.sections()[symbol.section];
    }
    if (!is_wanted(symbol, *section, names.machine())) continue;
    const uint64_t thumb_bit = names.machine() == EM_ARM && symbol.type == STT_FUNC ? 1 : 0;
    table.add(symbol.name, place(symbol.value & ~thumb_bit, *section), symbol.size,
              binding_of(symbol));
  }
  table.tidy();
}

// Like perf 6.1, this takes the entries of .plt to be in the order of their relocations, and
// leaves .plt.sec and .plt.got unnamed.
void add_plt_entries(const Binary& binary, SymbolTable& table) {
  const Section* symbols = binary.section(".dynsym", SHT_DYNSYM);
  const Section* plt = binary.section(".plt");
  const Section* relocations = binary.section(".rela.plt");
  if (relocations == nullptr) relocations = binary.section(".rel.plt");
  if (symbols == nullptr || plt == nullptr || relocations == nullptr) return;
  if (relocations->link != symbols->index) return;

  uint64_t header_size = plt->entry_size;
  uint64_t entry_size = plt->entry_size;
  if (binary.machine() == EM_ARM) {
    header_size = 20;
    entry_size = 12;
  } else if (binary.machine() == EM_AARCH64) {
    header_size = 32;
    entry_size = 16;
  }
  const std::vector<ElfSymbol> callees = binary.symbols(*symbols);
  uint64_t start = plt->file_offset + header_size;
  for (const uint32_t callee : binary.relocated_symbols(*relocations)) {
    if (callee < callees.size()) table.add_plt_entry(callees[callee].name, start, entry_size);
    start += entry_size;
  }
}

void read_tables(const Binary& full, const Binary& dynamic, const Binary& layout,
                 SymbolTable& table) {
  const auto file_offset = [&](uint64_t address, const Section& section) {
    const Segment* segment = layout.segment_at(address);
    return segment != nullptr ? address - segment->address + segment->file_offset
                              : address - section.address + section.file_offset;
  };
  add_symbols(full, full.section(".symtab", SHT_SYMTAB), layout, table, file_offset);
  add_symbols(dynamic, dynamic.section(".dynsym", SHT_DYNSYM), layout, table, file_offset);
  // perf 6.1 names no PLT entries in a file that has no other symbols.
  if (!table.empty()) add_plt_entries(layout, table);
}

}  // namespace

void read_program_symbols(const Binary& names, const Binary& layout, SymbolTable& table) {
  read_tables(names, names, layout, table);
}

void read_embedded_symbols(const Binary& names, const Binary& layout, SymbolTable& table) {
  read_tables(names, layout, layout, table);
}

uint64_t kernel_relocation(const Binary& vmlinux, const history::File& kernel) {
  const Section* symbols = vmlinux.section(".symtab", SHT_SYMTAB);
  if (symbols == nullptr || kernel.anchor_symbol.empty()) return 0;
  for (const ElfSymbol& symbol : vmlinux.symbols(*symbols)) {
    if (symbol.name == kernel.anchor_symbol) return kernel.anchor_address - symbol.value;
  }
  return 0;
}

void read_vmlinux_symbols(const Binary& vmlinux, uint64_t relocation, SymbolTable& table) {
  add_symbols(vmlinux, vmlinux.section(".symtab", SHT_SYMTAB), vmlinux, table,
              [&](uint64_t address, const Section&) { return address + relocation; });
}

void read_module_symbols(const Binary& module, uint64_t start, SymbolTable& table) {
  const Section* symbols = module.section(".symtab", SHT_SYMTAB);
  const Section* text = module.section(".text");
  if (symbols == nullptr || text == nullptr) return;
  for (const ElfSymbol& symbol : module.symbols(*symbols)) {
    if (symbol.section != text->index || !is_wanted(symbol, *text, module.machine())) continue;
    table.add(symbol.name, start + symbol.value, symbol.size, binding_of(symbol));
  }
  table.tidy();
}

}  // namespace branchline::code
