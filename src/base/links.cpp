#include "base/links.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <filesystem>

namespace branchline {

namespace fs = std::filesystem;

std::optional<std::string> follow_links(const std::string& name) {
  constexpr int kMostLinks = 40;  // as in the kernel
  fs::path path = name;
  for (int links = 0; links <= kMostLinks; ++links) {
    std::error_code not_a_link;
    const fs::path next = fs::read_symlink(path, not_a_link);
    if (not_a_link) return path;
    struct statfs folder{};
    if (statfs((path.parent_path() / ".").c_str(), &folder) == 0 &&
        folder.f_type == PROC_SUPER_MAGIC) {
      break;
    }
    path = path.parent_path() / next;
  }
  return std::nullopt;
}

bool is_same_file(const std::string& one, const std::string& other) {
  struct stat first{};
  struct stat second{};
  return stat(one.c_str(), &first) == 0 && stat(other.c_str(), &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

}  // namespace branchline
