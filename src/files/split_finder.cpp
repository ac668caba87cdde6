#include "files/split_finder.h"

#include <filesystem>

#include "files/build_id_cache.h"
#include "files/expand.h"

namespace branchline::files {

namespace fs = std::filesystem;

// A unit's ID tells a wrong file, so this machine's own are tried under --symfs too.
std::vector<std::string> SplitFinder::copies_of(const std::string& recorded_path) const {
  if (options_.symfs.empty()) return {recorded_path};
  return {options_.symfs + '/' + recorded_path, recorded_path};
}

std::vector<std::string> SplitFinder::programs() const {
  std::vector<std::string> paths = copies_of(program_.path);
  if (program_.kind == history::File::Kind::kKernel && !options_.vmlinux.empty()) {
    paths.push_back(options_.vmlinux);
  }
  return paths;
}

bool SplitFinder::find(const archive::FileKey& key, const std::vector<std::string>& paths,
                       const Take& take) const {
  bool is_taken = false;
  const auto found = options_.provider.get(key, [&]() -> std::shared_ptr<const Contents> {
    for (const std::string& path : paths) {
      auto contents = expand(Contents::open_stored(path));
      is_taken = contents != nullptr && take(Binary::of(contents));
      if (is_taken) return contents;
    }
    return nullptr;
  });
  return is_taken || (found != nullptr && take(Binary::of(found)));
}

bool SplitFinder::find_package(const std::string& debug_file, const Take& take) const {
  std::vector<std::string> paths = programs();
  for (std::string& path : copies_of(std::string(kDebugRoot) + program_.path)) {
    paths.push_back(std::move(path));
  }
  if (!debug_file.empty()) paths.push_back(debug_file);
  if (debug_file.ends_with(".debug")) paths.push_back(fs::path(debug_file).replace_extension());
  for (std::string& path : paths) path += ".dwp";
  return find({archive::role::kSplitPackage, program_.path, program_.build_id}, paths, take);
}

bool SplitFinder::find_object(std::string_view folder, std::string_view name, uint64_t id,
                              const Take& take) const {
  std::vector<std::string> paths = copies_of(fs::path(folder) / name);
  for (const std::string& program : programs()) {
    const fs::path beside = fs::path(program).parent_path();
    paths.push_back(beside / name);
    paths.push_back(beside / fs::path(name).filename());
  }
  const std::string_view id_bytes(reinterpret_cast<const char*>(&id), sizeof id);
  return find({archive::role::kSplitLines, name, id_bytes}, paths, take);
}

}  // namespace branchline::files
