#include <elf.h>

#include <algorithm>
#include <map>
#include <optional>

#include "base/text.h"
#include "symbols/plt.h"
#include "symbols/symbol_readers.h"
#include "symbols/unwind_table.h"

namespace branchline::symbols {
namespace {

using ElfSymbol = files::Binary::ElfSymbol;
using Section = files::Binary::Section;
using Definition = SymbolTable::Definition;
using SymbolKind = SymbolTable::Kind;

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

// Calls `take` with each wanted symbol, placed at its address, and with its section.
template <typename Take>
void for_each_symbol(const files::Binary& names, const Section* symbols,
                     const files::Binary& layout, SymbolTable& table, Take take) {
  if (symbols == nullptr) return;
  uint32_t unit = 0;
  for (const ElfSymbol& symbol : names.symbols(*symbols)) {
    if (symbol.type == STT_FILE) unit = symbol.name.empty() ? 0 : table.add_unit(symbol.name);
    if (symbol.section >= names.sections().size() || symbol.section >= SHN_LORESERVE) continue;
    const Section* section = &names.sections()[symbol.section];
    // A debug file keeps the sections' headers, but not their places in the file.
    if (section->type == SHT_NOBITS && symbol.section < layout.sections().size()) {
      section = &layout.sections()[symbol.section];
    }
    if (!is_wanted(symbol, *section, names.machine())) continue;
    const uint64_t thumb_bit = names.machine() == EM_ARM && symbol.type == STT_FUNC ? 1 : 0;
    // Linkers make hidden symbols local, and may list them after some other file's.
    const bool is_static = symbol.binding == STB_LOCAL && symbol.visibility == STV_DEFAULT;
    take(Definition{symbol.name, symbol.value & ~thumb_bit, symbol.size, binding_of(symbol),
                    symbol.type == STT_GNU_IFUNC ? SymbolKind::kIfunc : SymbolKind::kPlain,
                    is_static ? unit : 0},
         *section);
  }
}

// Reads a program or a library, by file offset.
class ProgramReader {
 public:
  ProgramReader(const files::Binary& layout, SymbolTable& table) : layout_(layout), table_(table) {}

  void read(const files::Binary& full, const files::Binary& dynamic) {
    const auto take = [this](const Definition& symbol, const Section& in) { add(symbol, in); };
    for_each_symbol(full, full.section(".symtab", SHT_SYMTAB), layout_, table_, take);
    if (table_.empty()) read_go_symbols(layout_, table_);
    for_each_symbol(dynamic, dynamic.section(".dynsym", SHT_DYNSYM), layout_, table_, take);
    add_stubs();
  }

 private:
  void add(Definition symbol, const Section& section) {
    if (is_plt_section(section.name)) return;  // mold's own names for the stubs
    if (symbol.kind == SymbolKind::kIfunc) note_ifunc(symbol);
    const uint64_t address = symbol.start;
    const files::Segment* segment = layout_.segment_at(address);
    symbol.start = segment != nullptr ? address - segment->address + segment->file_offset
                                      : address - section.address + section.file_offset;
    if ((section.flags & SHF_EXECINSTR) != 0) {
      has_static_functions_ |= symbol.binding == SymbolTable::Binding::kLocal && symbol.size != 0;
      if (symbol.size == 0) end_before_stripped_function(symbol);
    }
    table_.add(symbol);
  }

  // Local symbols come first. If they are gone, a label would cover the functions that follow it.
  void end_before_stripped_function(Definition& label) {
    if (has_static_functions_ || label.binding == SymbolTable::Binding::kLocal) return;
    if (!unwinding_) unwinding_.emplace(layout_);
    const auto& entries = unwinding_->entries();
    const auto next =
        std::ranges::upper_bound(entries, label.start, {}, &UnwindTable::Entry::start);
    if (next != entries.end()) label.farthest = next->start;
  }

  void note_ifunc(const Definition& symbol) {
    const auto rank = [](const Definition& one) {
      return std::pair(!one.name.starts_with('_'), one.binding);
    };
    const auto [known, is_new] = ifuncs_.try_emplace(symbol.start, symbol);
    if (rank(symbol) > rank(known->second)) known->second = symbol;
  }

  std::string_view callee_of(const PltStub& stub) {
    if (!stub.callee.empty()) return stub.callee;
    const auto ifunc = ifuncs_.find(stub.resolver);
    if (ifunc == ifuncs_.end()) return table_.keep(fmt::format("offset_{:#x}", stub.start));
    return ifunc->second.name.substr(0, ifunc->second.name.find('@'));
  }

  void add_stubs() {
    for (const Section& section : layout_.sections()) {
      if (!is_plt_section(section.name) || section.type == SHT_NOBITS || section.size == 0)
        continue;
      table_.add({section.name, section.file_offset, section.size, SymbolTable::Binding::kLocal,
                  SymbolKind::kStubs});
    }
    for (const PltStub& stub : read_plt_stubs(layout_)) {
      table_.add({callee_of(stub), stub.start, stub.size, SymbolTable::Binding::kGlobal,
                  SymbolKind::kStub});
    }
  }

  const files::Binary& layout_;
  SymbolTable& table_;
  bool has_static_functions_ = false;
  std::optional<UnwindTable> unwinding_;
  std::map<uint64_t, Definition> ifuncs_;  // by address
};

}  // namespace

void read_program_symbols(const files::Binary& names, const files::Binary& layout,
                          SymbolTable& table) {
  ProgramReader(layout, table).read(names, names);
}

void read_embedded_symbols(const files::Binary& names, const files::Binary& layout,
                           SymbolTable& table) {
  ProgramReader(layout, table).read(names, layout);
}

uint64_t kernel_relocation(const files::Binary& vmlinux, const history::File& kernel) {
  const Section* symbols = vmlinux.section(".symtab", SHT_SYMTAB);
  if (symbols == nullptr || kernel.anchor_symbol.empty()) return 0;
  for (const ElfSymbol& symbol : vmlinux.symbols(*symbols)) {
    if (symbol.name == kernel.anchor_symbol) return kernel.anchor_address - symbol.value;
  }
  return 0;
}

void read_vmlinux_symbols(const files::Binary& vmlinux, uint64_t relocation, SymbolTable& table) {
  for_each_symbol(vmlinux, vmlinux.section(".symtab", SHT_SYMTAB), vmlinux, table,
                  [&](Definition symbol, const Section&) {
                    symbol.start += relocation;
                    table.add(symbol);
                  });
}

void read_module_symbols(const files::Binary& module, uint64_t start, SymbolTable& table) {
  for_each_symbol(module, module.section(".symtab", SHT_SYMTAB), module, table,
                  [&](Definition symbol, const Section& section) {
                    symbol.start += start;
                    if (section.name == ".text") table.add(symbol);
                  });
}

}  // namespace branchline::symbols
