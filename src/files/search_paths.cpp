#include "files/search_paths.h"

#include <elf.h>
#include <fmt/core.h>
#include <zlib.h>

#include <filesystem>

#include "files/debuginfod.h"
#include "files/expand.h"

namespace branchline::files {
namespace {

using history::File;
using Kind = File::Kind;

// The kernel adds this to the path of a file that was removed or replaced after it was opened.
constexpr std::string_view kDeleted = " (deleted)";

std::string former_path(const File& file) {
  const bool deleted = file.path.ends_with(kDeleted);
  return file.path.substr(0, file.path.size() - (deleted ? kDeleted.size() : 0));
}

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

// A recording's paths need not start with a slash.
std::string under(const std::string& root, std::string_view path) {
  return root + (root.empty() || path.starts_with('/') ? "" : "/") + std::string(path);
}

std::string_view cached_kind(const File& file) { return file.kind == Kind::kVdso ? "vdso" : "elf"; }

std::unique_ptr<Binary> open_with_id(const std::string& path, std::string_view build_id) {
  if (path.empty()) return nullptr;
  auto binary = Binary::of(expand(Contents::open_stored(path)));
  return binary != nullptr && binary->fits(build_id) ? std::move(binary) : nullptr;
}

// A debug file has the ID of its program, and headers in place of the code.
bool has_code(const Binary& binary) { return binary.section(".text", SHT_NOBITS) == nullptr; }

bool has_checksum(const Binary& binary, uint32_t checksum) {
  return crc32_z(0, binary.bytes().data(), binary.bytes().size()) == checksum;
}

SearchPaths::Found first_code(std::initializer_list<std::string> paths, const File& file) {
  for (const std::string& path : paths) {
    if (auto found = SearchPaths::code_at(path, file)) return found;
  }
  return nullptr;
}

std::vector<std::string> linked_paths(const std::string& root, const File& file,
                                      const std::string& link) {
  if (link.empty()) return {};
  const std::string folder = folder_of(former_path(file));
  const std::string beside = under(root, folder);
  return {link, beside + link, beside + ".debug/" + link,
          under(root + std::string(kDebugRoot), folder) + link};
}

// In perf's order, so that both take their symbols from the same file.
std::vector<std::string> debug_paths(const std::string& root, const BuildIdCache& cache,
                                     const File& file, const std::string& build_id) {
  // Without an ID, what lies where a deleted file was is some other file.
  const std::string name = build_id.empty() ? file.path : former_path(file);
  const std::string path = under(root, name);
  const std::string debug_root = root + std::string(kDebugRoot);
  std::vector<std::string> paths = {cache.path_of(build_id, cached_kind(file)),
                                    cache.path_of(build_id, "debug"),
                                    under(debug_root, name) + ".debug", under(debug_root, name)};
  if (!build_id.empty()) paths.push_back(build_id_path(debug_root, build_id) + ".debug");
  paths.push_back(path);
  paths.push_back(folder_of(path) + ".debug/" + path.substr(folder_of(path).size()));
  // Where /lib is a link to /usr/lib, a package may use either name.
  if (name.starts_with("/usr/lib/")) paths.push_back(debug_root + name.substr(4));
  return paths;
}

// What a process that is still running sees, which differs in a container. Empty if unknown.
std::string root_of_process(const File& file) {
  return file.pid > 0 ? fmt::format("/proc/{}/root", file.pid) : std::string();
}

}  // namespace

SearchPaths::SearchPaths(const std::string& symfs) {
  if (!symfs.empty()) roots_.push_back({symfs, BuildIdCache(symfs + "/.debug")});
  roots_.emplace_back();
}

std::span<const SearchPaths::Root> SearchPaths::roots_for(const std::string& build_id) const {
  return std::span(roots_).first(build_id.empty() ? 1 : roots_.size());
}

SearchPaths::Found SearchPaths::code_at(const std::string& path, const File& file) {
  const auto binary = open_with_id(path, file.build_id);
  return binary != nullptr && has_code(*binary) ? binary->file() : nullptr;
}

SearchPaths::Found SearchPaths::code(const File& file) const {
  const std::string& id = file.build_id;
  if (id.empty()) {
    // With nothing to identify it by, the vDSO is taken to be this machine's.
    if (file.kind == Kind::kVdso && roots_.size() == 1) return own_vdso();
    return code_at(under(roots_.front().path, file.path), file);
  }
  const std::string name = former_path(file);
  for (const auto& [root, cache] : roots_) {
    if (auto found = code_at(under(root, file.path), file)) return found;
    // A kernel's debug file has its code, and some systems link to programs from there.
    const std::string by_id = build_id_path(root + std::string(kDebugRoot), id);
    if (auto found = first_code(
            {name != file.path ? under(root, name) : "", cache.path_of(id, cached_kind(file)),
             by_id, by_id + ".debug", under(root + std::string(kDebugRoot), name)},
            file)) {
      return found;
    }
  }
  if (file.kind == Kind::kVdso) {
    const auto own = Binary::of(own_vdso());
    return own != nullptr && own->fits(id) ? own->file() : nullptr;
  }
  const std::string root = root_of_process(file);
  if (root.empty()) return nullptr;
  return first_code({under(root, name), fmt::format("/proc/{}/exe", file.pid)}, file);
}

SearchPaths::Found SearchPaths::debug_file(const File& file, const Binary* code, Test test) const {
  const std::string& id = code != nullptr ? code->build_id() : file.build_id;
  const Binary::DebugLink link = code != nullptr ? code->debug_link() : Binary::DebugLink();
  const auto first_of = [&](const std::vector<std::string>& paths) -> Found {
    for (const std::string& path : paths) {
      const auto binary = open_with_id(path, id);
      if (binary == nullptr || !test(*binary)) continue;
      // Without an ID, the link's checksum is what tells a stale debug file.
      if (!id.empty() || link.path.empty() || has_checksum(*binary, link.checksum))
        return binary->file();
    }
    return nullptr;
  };
  for (const auto& [root, cache] : roots_for(id)) {
    if (auto found = first_of(linked_paths(root, file, link.path))) return found;
    if (auto found = first_of(debug_paths(root, cache, file, id))) return found;
  }
  if (code != nullptr && test(*code)) return code->file();
  const std::string root = root_of_process(file);
  if (id.empty() || root.empty()) return nullptr;
  std::vector<std::string> paths = linked_paths(root, file, link.path);
  paths.push_back(build_id_path(root + std::string(kDebugRoot), id) + ".debug");
  return first_of(paths);
}

SearchPaths::Found SearchPaths::shared_debug_file(const Binary& user,
                                                  const Binary::SharedDebugLink& link) const {
  std::vector<std::string> paths;
  if (!link.path.starts_with('/') && !user.file()->path().empty()) {
    // It is relative to the file itself, not to a link under .build-id.
    std::error_code ignored;
    paths.push_back(folder_of(std::filesystem::canonical(user.file()->path(), ignored)) +
                    link.path);
  }
  for (const auto& [root, cache] : roots_) {
    paths.push_back(under(root, link.path));
    paths.push_back(build_id_path(root + std::string(kDebugRoot), link.build_id) + ".debug");
    paths.push_back(cache.path_of(link.build_id, "debug"));
  }
  for (const std::string& path : paths) {
    if (const auto binary = open_with_id(path, link.build_id)) return binary->file();
  }
  return nullptr;
}

SearchPaths::Found SearchPaths::download_code(const File& file) {
  return code_at(debuginfod::fetch(debuginfod::Kind::kExecutable, file.build_id), file);
}

SearchPaths::Found SearchPaths::download_debug_file(const std::string& build_id, Test test) {
  const auto binary =
      open_with_id(debuginfod::fetch(debuginfod::Kind::kDebugInfo, build_id), build_id);
  return binary != nullptr && test(*binary) ? binary->file() : nullptr;
}

std::string SearchPaths::obstacle(const File& file) const {
  for (const Root& root : roots_for(file.build_id)) {
    const auto binary = open_with_id(under(root.path, former_path(file)), {});
    if (binary == nullptr) continue;
    if (!binary->fits(file.build_id)) return "the file there is another build";
    if (!has_code(*binary)) return "the file there has only debug information";
    if (file.path.ends_with(kDeleted)) return "no build ID shows that the file there is the same";
  }
  return {};
}

}  // namespace branchline::files
