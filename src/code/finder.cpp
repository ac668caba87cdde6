#include "code/finder.h"

#include <elf.h>
#include <unistd.h>

#include "base/error.h"
#include "base/input_watch.h"
#include "base/text.h"
#include "code/debuginfod.h"
#include "code/expand.h"
#include "code/jit_symbols.h"
#include "code/symbol_readers.h"

namespace branchline::code {
namespace {

using history::File;
using Kind = File::Kind;
namespace role = perfdata::role;

bool is_stored(const File& file) {
  return file.kind == Kind::kProgram || file.kind == Kind::kVdso || file.kind == Kind::kKernel ||
         file.kind == Kind::kModule;
}

bool has_symbols(const Binary& binary) { return binary.section(".symtab", SHT_SYMTAB) != nullptr; }

bool has_lines(const Binary& binary) {
  return binary.section(".debug_line") != nullptr || binary.section(".zdebug_line") != nullptr;
}

// An archive's word is not taken for a file's ID either.
std::unique_ptr<Binary> fitting(std::shared_ptr<const Contents> contents, std::string_view id) {
  auto binary = Binary::of(std::move(contents));
  return binary != nullptr && binary->fits(id) ? std::move(binary) : nullptr;
}

}  // namespace

Finder::Finder(ImageOptions options) : options_(std::move(options)), places_(options_.symfs) {
  for (const std::string* path : {&options_.symfs, &options_.kallsyms, &options_.vmlinux}) {
    if (!path->empty() && access(path->c_str(), R_OK) != 0) throw system_error(*path);
  }
  if (!options_.symfs.empty()) options_.symfs += '/';
}

bool Finder::is_named(const File& file) const {
  return file.kind == Kind::kKernel && !options_.vmlinux.empty();
}

Places::Found Finder::search_for_code(const File& file) const {
  if (is_named(file)) return Places::code_at(options_.vmlinux, file);
  if (auto found = places_.code(file)) return found;
  // The running kernel has its own symbols, which spares a download of hundreds of megabytes.
  if (file.kind == Kind::kKernel && is_running_kernel(file.build_id)) return nullptr;
  const std::string& spare = options_.spare_binary;
  if (auto found = file.build_id.empty() ? nullptr : Places::code_at(spare, file)) return found;
  return Places::download_code(file);
}

std::unique_ptr<Binary> Finder::find_code(const File& file) const {
  if (!is_stored(file)) return nullptr;
  InputWatch::note_input(options_.symfs + file.path);
  const auto search = [&] { return search_for_code(file); };
  Places::Found found =
      options_.supply.get({role::kCode, file.path, file.build_id}, search, is_named(file));
  const std::string& spare = options_.spare_binary;
  if (found == nullptr && file.short_name == spare.substr(spare.rfind('/') + 1)) {
    found = Places::code_at(spare, file);
  }
  return fitting(std::move(found), file.build_id);
}

std::string Finder::explain(const File& file) const {
  if (!is_stored(file) || file.kind == Kind::kModule) return {};  // the kernel's message has those
  std::string reasons = places_.obstacle(file);
  if (is_named(file)) reasons = options_.vmlinux + " is another build";
  if (const std::string_view remark = debuginfod::remark();
      !remark.empty() && !file.build_id.empty() && file.kind != Kind::kKernel) {
    append(reasons, "{}{}", reasons.empty() ? "" : ", and ", remark);
  }
  return printable(fmt::format(
      "{}{} was not found{}; {}", file.path,
      file.build_id.empty() ? "" : " with build ID " + hex_digits(file.build_id),
      reasons.empty() ? "" : " (" + reasons + ")",
      file.kind == Kind::kKernel
          ? "record with --kcore, or give --vmlinux FILE, or --kallsyms FILE for its symbols"
          : "give --symfs DIR, a copy of the recorded machine's files"));
}

std::unique_ptr<Binary> Finder::find_debug_file(std::string_view role, const File& file,
                                                const Binary* code, Places::Test test) const {
  const std::string& id = code != nullptr ? code->build_id() : file.build_id;
  const auto search = [&] {
    const Places::Found found = places_.debug_file(file, code, test);
    return found != nullptr ? found : Places::download_debug_file(id, test);
  };
  return fitting(options_.supply.get({role, file.path, file.build_id}, search), id);
}

void Finder::load_program(const File& file, SymbolTable& table) const {
  const std::shared_ptr<Binary> code = find_code(file);
  std::shared_ptr<Binary> names = find_debug_file(role::kSymbols, file, code.get(), has_symbols);
  if (names == nullptr && code == nullptr) return;
  const Binary& layout = code != nullptr ? *code : *names;
  const bool is_stripped = names == nullptr && !has_symbols(*code);
  if (is_stripped) names = embedded_symbols(*code);
  if (is_stripped && names != nullptr) {
    read_embedded_symbols(*names, layout, table);
  } else {
    read_program_symbols(names != nullptr ? *names : *code, layout, table);
  }
  table.keep(names);
  table.keep(code);
}

std::unique_ptr<Binary> Finder::find_dwarf(const File& file) const {
  std::unique_ptr<Binary> code = find_code(file);
  if (code == nullptr || has_lines(*code)) return code;
  return find_debug_file(role::kLines, file, code.get(), has_lines);
}

std::unique_ptr<Binary> Finder::find_shared_dwarf(const Binary* dwarf) const {
  const auto link = dwarf != nullptr ? dwarf->shared_debug_link() : Binary::SharedDebugLink();
  if (link.build_id.empty()) return nullptr;
  const auto search = [&] {
    const Places::Found found = places_.shared_debug_file(*dwarf, link);
    return found != nullptr
               ? found
               : Places::download_debug_file(link.build_id, [](const Binary&) { return true; });
  };
  return fitting(options_.supply.get({role::kSharedLines, link.path, link.build_id}, search),
                 link.build_id);
}

std::unique_ptr<SymbolTable> Finder::find_symbols(const File& file, std::string& remark) const {
  const bool is_program = file.kind == Kind::kProgram || file.kind == Kind::kVdso;
  const bool is_mangled = is_program || file.kind == Kind::kJitDump;
  auto table = std::make_unique<SymbolTable>(is_mangled && options_.demangle);
  if (is_program) {
    load_program(file, *table);
  } else if (file.kernel) {
    remark = kernel_symbols_.load(file, *table);
  } else {
    remark = load_jit_symbols(file, options_, *table);
  }
  table->index();
  return table;
}

}  // namespace branchline::code
