#include "symbols/finder.h"

#include <elf.h>
#include <unistd.h>

#include <filesystem>

#include "base/error.h"
#include "base/input_watch.h"
#include "base/text.h"
#include "files/debuginfod.h"
#include "files/expand.h"
#include "symbols/jit_symbols.h"
#include "symbols/symbol_readers.h"

namespace branchline::symbols {
namespace {

using history::File;
using Kind = File::Kind;
namespace role = archive::role;

bool is_stored(const File& file) {
  return file.kind == Kind::kProgram || file.kind == Kind::kVdso || file.kind == Kind::kKernel ||
         file.kind == Kind::kModule;
}

bool has_symbols(const files::Binary& binary) {
  return binary.section(".symtab", SHT_SYMTAB) != nullptr;
}

bool has_lines(const files::Binary& binary) {
  return binary.section(".debug_line") != nullptr || binary.section(".zdebug_line") != nullptr;
}

// An archive's word is not taken for a file's ID either.
std::unique_ptr<files::Binary> fitting(std::shared_ptr<const Contents> contents,
                                       std::string_view id) {
  auto binary = files::Binary::of(std::move(contents));
  return binary != nullptr && binary->fits(id) ? std::move(binary) : nullptr;
}

}  // namespace

Finder::Finder(files::ImageOptions options)
    : options_(std::move(options)), search_paths_(options_.symfs) {
  for (const std::string* path : {&options_.symfs, &options_.kallsyms, &options_.vmlinux}) {
    if (!path->empty() && access(path->c_str(), R_OK) != 0) throw system_error(*path);
  }
  if (options_.symfs.empty()) return;
  if (!std::filesystem::is_directory(options_.symfs)) {
    throw Error("{}: --symfs needs a folder", options_.symfs);
  }
  options_.symfs += '/';
}

bool Finder::is_named(const File& file) const {
  return file.kind == Kind::kKernel && !options_.vmlinux.empty();
}

files::SearchPaths::Found Finder::search_for_code(const File& file) const {
  if (is_named(file)) return files::SearchPaths::code_at(options_.vmlinux, file);
  const bool is_local = options_.symfs.empty();
  if (file.kind == Kind::kVdso && file.build_id.empty() && is_local &&
      !options_.origin.may_be_this_kernel()) {
    return nullptr;
  }
  // A file that is patched in place keeps its build ID.
  if (is_local && options_.origin.was_written_later(file.path)) {
    const std::string kept = files::BuildIdCache().path_of(file.build_id, "elf");
    if (auto found = files::SearchPaths::code_at(kept, file)) return found;
  }
  if (auto found = search_paths_.code(file)) return found;
  // The running kernel has its own symbols, which spares a download of hundreds of megabytes.
  if (file.kind == Kind::kKernel && is_running_kernel(file.build_id)) return nullptr;
  for (const std::string& spare : options_.spare_binaries) {
    if (auto found = file.build_id.empty() ? nullptr : files::SearchPaths::code_at(spare, file))
      return found;
  }
  return files::SearchPaths::download_code(file);
}

Finder::Code Finder::seek_code(const File& file) const {
  if (!is_stored(file)) return {};
  InputWatch::note_input(options_.symfs + file.path);
  std::string_view objection;
  const auto vet = [&](files::SearchPaths::Found found, bool vouched) {
    const auto binary =
        file.build_id.empty() || file.stamp.checksum != 0 ? files::Binary::of(found) : nullptr;
    if (binary == nullptr) return found;
    objection = options_.origin.objection(*binary, file, vouched);
    return objection.empty() ? std::move(found) : nullptr;
  };
  const auto search = [&] {
    files::SearchPaths::Found found =
        vet(search_for_code(file), is_named(file) || !options_.symfs.empty());
    if (file.build_id.empty()) return found;
    // The first file with the ID was patched, but another may not be.
    for (const std::string& path :
         {files::BuildIdCache().path_of(file.build_id, "elf"), file.path}) {
      if (!objection.empty()) found = vet(files::SearchPaths::code_at(path, file), false);
    }
    return found;
  };
  files::SearchPaths::Found found =
      options_.provider.get({role::kCode, file.path, file.build_id}, search, is_named(file));
  if (options_.provider.archive != nullptr) found = vet(std::move(found), true);
  for (const std::string& spare : options_.spare_binaries) {
    if (found != nullptr || file.short_name != spare.substr(spare.rfind('/') + 1)) continue;
    // To name the recorded path again is not to vouch for what lies there now.
    std::error_code missing;
    found = vet(files::SearchPaths::code_at(spare, file),
                !std::filesystem::equivalent(spare, file.path, missing));
  }
  return {fitting(std::move(found), file.build_id), objection};
}

std::unique_ptr<files::Binary> Finder::find_code(const File& file) const {
  return seek_code(file).binary;
}

std::string Finder::explain(const File& file) const {
  if (!is_stored(file) || file.kind == Kind::kModule) return {};  // the kernel's message has those
  std::string reasons = search_paths_.obstacle(file);
  if (is_named(file)) reasons = options_.vmlinux + " is another build";
  if (file.build_id.empty() && file.kind == Kind::kVdso) {
    reasons = "it has no build ID, and is not this kernel's";
  } else if ((file.build_id.empty() || file.stamp.checksum != 0) && reasons.empty()) {
    reasons = seek_code(file).objection;
  }
  if (const std::string_view remark = files::debuginfod::remark();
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

std::unique_ptr<files::Binary> Finder::find_debug_file(std::string_view role, const File& file,
                                                       const files::Binary* code,
                                                       files::SearchPaths::Test test) const {
  const std::string& id = code != nullptr ? code->build_id() : file.build_id;
  const auto search = [&] {
    const files::SearchPaths::Found found = search_paths_.debug_file(file, code, test);
    return found != nullptr ? found : files::SearchPaths::download_debug_file(id, test);
  };
  return fitting(options_.provider.get({role, file.path, file.build_id}, search), id);
}

std::unique_ptr<files::Binary> Finder::find_symbol_file(const File& file,
                                                        const files::Binary* code) const {
  return find_debug_file(role::kSymbols, file, code, has_symbols);
}

std::string Finder::load_program(const File& file, SymbolTable& table,
                                 std::shared_ptr<const files::Binary>& symbol_file) const {
  Code found = seek_code(file);
  if (!found.objection.empty()) return {};
  const std::shared_ptr<files::Binary> code = std::move(found.binary);
  std::shared_ptr<files::Binary> names = find_symbol_file(file, code.get());
  symbol_file = names;
  if (names == nullptr && code == nullptr) return {};
  const files::Binary& layout = code != nullptr ? *code : *names;
  const bool is_stripped = names == nullptr && !has_symbols(*code);
  if (is_stripped) names = files::embedded_symbols(*code);
  if (is_stripped && names != nullptr) {
    read_embedded_symbols(*names, layout, table);
  } else {
    read_program_symbols(names != nullptr ? *names : *code, layout, table);
  }
  table.keep(names);
  table.keep(code);
  if (code == nullptr || !options_.symfs.empty() || !options_.origin.may_be_patched(*code, file)) {
    return {};
  }
  return printable(fmt::format(
      "{} was written after the recording; it is used for its build ID, which a patch would keep",
      file.path));
}

// Whether only the running kernel could name its functions, and that is another one.
bool Finder::has_foreign_symbols(const File& kernel) const {
  return kernel.kind == Kind::kKernel && kernel.build_id.empty() && kernel.core == nullptr &&
         options_.kallsyms.empty() && options_.vmlinux.empty() && options_.symfs.empty() &&
         options_.provider.archive == nullptr && !options_.origin.may_be_this_kernel();
}

std::unique_ptr<files::Binary> Finder::find_dwarf(const File& file) const {
  std::unique_ptr<files::Binary> code = find_code(file);
  if (code == nullptr || has_lines(*code)) return code;
  return find_debug_file(role::kLines, file, code.get(), has_lines);
}

std::unique_ptr<files::Binary> Finder::find_shared_dwarf(const files::Binary* dwarf) const {
  const auto link =
      dwarf != nullptr ? dwarf->shared_debug_link() : files::Binary::SharedDebugLink();
  if (link.build_id.empty()) return nullptr;
  const auto search = [&] {
    const files::SearchPaths::Found found = search_paths_.shared_debug_file(*dwarf, link);
    return found != nullptr ? found
                            : files::SearchPaths::download_debug_file(
                                  link.build_id, [](const files::Binary&) { return true; });
  };
  return fitting(options_.provider.get({role::kSharedLines, link.path, link.build_id}, search),
                 link.build_id);
}

std::unique_ptr<SymbolTable> Finder::find_symbols(
    const File& file, std::string& remark,
    std::shared_ptr<const files::Binary>& symbol_file) const {
  const bool is_program = file.kind == Kind::kProgram || file.kind == Kind::kVdso;
  const bool is_mangled = is_program || file.kind == Kind::kJitDump;
  auto table = std::make_unique<SymbolTable>(is_mangled && options_.demangle);
  if (is_program) {
    remark = load_program(file, *table, symbol_file);
  } else if (file.kernel) {
    if (!has_foreign_symbols(file.host_kernel != nullptr ? *file.host_kernel : file)) {
      remark = kernel_symbols_.load(file, *table);
    }
  } else {
    remark = load_jit_symbols(file, options_, *table);
  }
  table->index();
  return table;
}

}  // namespace branchline::symbols
