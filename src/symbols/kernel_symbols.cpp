#include "symbols/kernel_symbols.h"

#include <elf.h>

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "files/build_id_cache.h"
#include "history/kernel_code.h"
#include "symbols/finder.h"
#include "symbols/symbol_readers.h"

namespace branchline::symbols {

using history::File;
using Kind = File::Kind;

std::string build_id_in_notes(const std::string& path) {
  const auto file = Contents::open(path);
  std::string_view notes = file != nullptr ? file->text() : "";
  const auto take = [&](size_t size) {
    const std::string_view field = notes.substr(0, size);
    notes.remove_prefix(std::min((size + 3) / 4 * 4, notes.size()));
    return field;
  };
  for (Elf64_Nhdr note; notes.size() >= sizeof note;) {
    std::memcpy(&note, take(sizeof note).data(), sizeof note);
    const std::string_view owner = take(note.n_namesz);
    const std::string_view value = take(note.n_descsz);
    if (note.n_type == NT_GNU_BUILD_ID && owner.starts_with("GNU")) return std::string(value);
  }
  return {};
}

bool is_running_kernel(std::string_view build_id) {
  if (build_id.empty()) return true;
  std::string own = build_id_in_notes(kKernelNotes);
  if (own.empty()) return false;
  own.resize(build_id.size());  // a recording cuts a long ID, and may pad a short one
  return own == build_id;
}

std::shared_ptr<const Contents> KernelSymbols::find_kallsyms(const File& kernel) const {
  if (!options_.kallsyms.empty()) return Contents::open_named(options_.kallsyms);
  if (!options_.symfs.empty() || !options_.vmlinux.empty()) return nullptr;
  // As in perf, a kernel without a build ID is taken to be this machine's.
  if (is_running_kernel(kernel.build_id)) return Contents::open("/proc/kallsyms");
  const std::string entry =
      files::BuildIdCache().root() + "/[kernel.kallsyms]/" + hex_digits(kernel.build_id);
  const auto old_style = Contents::open(entry);
  return old_style != nullptr ? old_style : Contents::open(entry + "/kallsyms");
}

std::string KernelSymbols::load_kallsyms(const File& file, const File& kernel,
                                         SymbolTable& table) const {
  const bool is_named = !options_.kallsyms.empty();
  if (kernel.core != nullptr && !is_named) {
    read_kallsyms(kernel.core->kallsyms, file, table);
    return {};
  }
  std::call_once(kallsyms_once_, [&] {
    kallsyms_ = options_.provider.get(
        {archive::role::kKallsyms, "", kernel.build_id}, [&] { return find_kallsyms(kernel); },
        is_named);
  });
  const std::string problem =
      kallsyms_ ? read_kallsyms(kallsyms_->text(), file, table) : "it cannot be read as a file";
  table.keep(kallsyms_);
  return is_named && !problem.empty() ? printable(options_.kallsyms + ": " + problem) : "";
}

std::string KernelSymbols::load_kernel(const File& file, SymbolTable& table) const {
  const bool prefers_kallsyms = !options_.kallsyms.empty() || file.core != nullptr;
  if (const std::shared_ptr<files::Binary> vmlinux =
          prefers_kallsyms ? nullptr : finder_.find_code(file)) {
    read_vmlinux_symbols(*vmlinux, kernel_relocation(*vmlinux, file), table);
    table.keep(vmlinux);
  }
  return table.empty() ? load_kallsyms(file, file, table) : "";
}

// kallsyms comes first, as it goes by name. Some recorders gave all modules the first one's ID.
void KernelSymbols::load_module(const File& file, SymbolTable& table) const {
  if (file.host_kernel != nullptr) load_kallsyms(file, *file.host_kernel, table);
  if (const std::shared_ptr<files::Binary> module =
          table.empty() ? finder_.find_code(file) : nullptr) {
    read_module_symbols(*module, file.anchor_address, table);
    table.keep(module);
  }
}

std::string KernelSymbols::load(const File& file, SymbolTable& table) const {
  if (file.kind == Kind::kKernel) return load_kernel(file, table);
  if (file.kind == Kind::kModule) load_module(file, table);
  if (file.kind == Kind::kKernelSymbol) {
    table.add({file.path, 0, ~uint64_t{0}, SymbolTable::Binding::kLocal});  // its whole mapping
  }
  return {};
}

}  // namespace branchline::symbols
