#include "code/finder.h"

#include <elf.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "base/text.h"
#include "code/jit_symbols.h"
#include "code/symbol_readers.h"

namespace branchline::code {
namespace {

using history::File;
using Kind = File::Kind;

constexpr const char* kDebugRoot = "/usr/lib/debug";

std::string build_id_path(const std::string& root, const std::string& build_id) {
  return root + "/.build-id/" + hex_digits(build_id).insert(2, "/");
}

bool is_file(const std::string& path) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

// The vDSO of this process. Its section headers come last.
std::unique_ptr<Binary> own_vdso() {
  const auto* start = reinterpret_cast<const uint8_t*>(getauxval(AT_SYSINFO_EHDR));
  if (start == nullptr) return nullptr;
  const auto header = load<Elf64_Ehdr>(start);
  return Binary::view({start, header.e_shoff + size_t{header.e_shnum} * header.e_shentsize});
}

}  // namespace

Finder::Finder(ImageOptions options) : options_(std::move(options)) {
  for (const std::string* path : {&options_.symfs, &options_.kallsyms, &options_.vmlinux}) {
    if (!path->empty() && access(path->c_str(), R_OK) != 0) throw system_error(*path);
  }
  const char* home = std::getenv("HOME");
  if (!options_.symfs.empty()) {
    cache_ = options_.symfs + "/.debug";
    options_.symfs += '/';
  } else {
    cache_ = home != nullptr ? std::string(home) + "/.debug" : ".debug";
  }
}

// An entry of the cache is a folder of files by kind. It used to be the one file.
std::string Finder::cached(const std::string& build_id, std::string_view kind) const {
  if (build_id.empty()) return {};
  const std::string entry = build_id_path(cache_, build_id);
  return is_file(entry) ? entry : fmt::format("{}/{}", entry, kind);
}

std::vector<std::string> Finder::code_paths(const File& file) const {
  const std::string in_cache = cached(file.build_id, file.kind == Kind::kVdso ? "vdso" : "elf");
  switch (file.kind) {
    case Kind::kProgram:
    case Kind::kModule:
    case Kind::kVdso: return {in_cache, options_.symfs + file.path};
    case Kind::kKernel:
      if (!options_.vmlinux.empty()) return {options_.vmlinux};
      return {in_cache, options_.symfs + file.path};
    default: return {};
  }
}

std::unique_ptr<Binary> Finder::find_code(const File& file) const {
  // With nothing to identify it by, the vDSO is taken to be this machine's.
  if (file.kind == Kind::kVdso && file.build_id.empty() && options_.symfs.empty()) {
    return own_vdso();
  }
  for (const std::string& path : code_paths(file)) {
    auto binary = Binary::open(path);
    if (binary != nullptr && binary->fits(file.build_id)) return binary;
  }
  const std::string& spare = options_.spare_binary;
  if (file.build_id.empty() && file.short_name != spare.substr(spare.rfind('/') + 1))
    return nullptr;
  auto binary = Binary::open(spare);
  return binary != nullptr && binary->fits(file.build_id) ? std::move(binary) : nullptr;
}

std::string Finder::explain(const File& file) const {
  if (file.kind == Kind::kModule) return {};  // the kernel's message covers them
  const std::vector<std::string> paths = code_paths(file);
  if (paths.empty()) return {};
  const std::string id = file.build_id.empty() ? "" : " with build ID " + hex_digits(file.build_id);
  const bool other_build = !id.empty() && Binary::open(paths.back()) != nullptr;
  return printable(fmt::format("{}{} was not found{}; {}", file.path, id,
                               other_build ? " (the file there is another build)" : "",
                               file.kind == Kind::kKernel
                                   ? "give --vmlinux FILE, or --kallsyms FILE for its symbols"
                                   : "give --symfs DIR, a copy of the recorded machine's files"));
}

std::vector<std::string> Finder::symbol_paths(const File& file, const std::string& build_id,
                                              const std::string& debug_link) const {
  const std::string path = options_.symfs + file.path;
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  const std::string debug_root = options_.symfs + kDebugRoot;
  std::vector<std::string> paths;
  if (!debug_link.empty()) {
    for (const std::string& place :
         {std::string(), folder, folder + ".debug/", kDebugRoot + folder}) {
      paths.push_back(place + debug_link);
    }
  }
  paths.push_back(cached(build_id, file.kind == Kind::kVdso ? "vdso" : "elf"));
  paths.push_back(cached(build_id, "debug"));
  paths.push_back(debug_root + file.path + ".debug");
  paths.push_back(debug_root + file.path);
  if (!build_id.empty()) paths.push_back(build_id_path(debug_root, build_id) + ".debug");
  paths.push_back(path);
  paths.push_back(folder + ".debug/" + path.substr(folder.size()));
  // Where /lib is a link to /usr/lib, a package may use either name.
  if (file.path.starts_with("/usr/lib/")) paths.push_back(debug_root + file.path.substr(4));
  return paths;
}

void Finder::load_program(const File& file, SymbolTable& table) const {
  // The first file with a full symbol table, and the first with the dynamic one.
  std::shared_ptr<Binary> names;
  std::shared_ptr<Binary> layout;
  const auto consider = [&](const std::shared_ptr<Binary>& binary) {
    if (names == nullptr && binary->section(".symtab", SHT_SYMTAB) != nullptr) names = binary;
    if (layout == nullptr && binary->section(".dynsym", SHT_DYNSYM) != nullptr) layout = binary;
  };

  const std::shared_ptr<Binary> code = find_code(file);
  const std::string& id = code != nullptr ? code->build_id() : file.build_id;
  for (const std::string& path :
       symbol_paths(file, id, code != nullptr ? code->debug_link() : "")) {
    const std::shared_ptr<Binary> binary = Binary::open(path);
    if (binary != nullptr && binary->fits(id)) consider(binary);
    if (names != nullptr && layout != nullptr) break;
  }
  // A static program has no dynamic table, and the vDSO may have no path.
  if (layout == nullptr) layout = code != nullptr ? code : names;
  if (names == nullptr) names = layout;
  if (names == nullptr) return;
  read_program_symbols(*names, *layout, table);
  table.keep(names);
  table.keep(layout);
}

std::unique_ptr<Binary> Finder::find_dwarf(const File& file) const {
  const auto has_lines = [](const Binary& binary) {
    return binary.section(".debug_line") != nullptr || binary.section(".zdebug_line") != nullptr;
  };
  std::unique_ptr<Binary> code = find_code(file);
  if (code == nullptr || has_lines(*code)) return code;
  for (const std::string& path : symbol_paths(file, code->build_id(), code->debug_link())) {
    auto binary = Binary::open(path);
    if (binary != nullptr && binary->fits(code->build_id()) && has_lines(*binary)) return binary;
  }
  return nullptr;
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
