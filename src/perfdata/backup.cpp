#include "perfdata/backup.h"

#include <cstdio>
#include <filesystem>

#include "base/error.h"

namespace branchline::perfdata {
namespace {

namespace fs = std::filesystem;

bool is_kcore_folder(const fs::path& folder) {
  std::error_code error;
  if (!fs::is_directory(fs::symlink_status(folder, error)) ||
      !fs::exists(folder / "kcore_dir", error)) {
    return false;
  }
  for (fs::recursive_directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    const fs::path name = entry->path().lexically_relative(folder);
    const bool is_own = name == "kcore_dir/kcore" || name == "kcore_dir/kallsyms" ||
                        name == "kcore_dir/modules" || name == "kcore_dir" || name == "data";
    if (!is_own) return false;
  }
  return !error;
}

}  // namespace

void keep_as_old(const std::string& path) {
  std::error_code error;
  const bool is_folder = is_kcore_folder(path);
  if (!is_folder && (!fs::is_regular_file(path, error) || fs::is_empty(path, error))) return;
  const std::string old = path + ".old";
  // rename() replaces only a file, and only with a file.
  if (is_kcore_folder(old) || (is_folder && fs::is_regular_file(old, error))) {
    fs::remove_all(old, error);
  }
  if (std::rename(path.c_str(), old.c_str()) != 0) {
    throw system_error(fmt::format("cannot rename {} to {}", path, old));
  }
}

}  // namespace branchline::perfdata
