#include "base/own_program.h"

#include <sys/auxv.h>

#include <filesystem>

#include "base/error.h"

namespace branchline {

std::string own_program() {
  std::error_code failure;
  const std::filesystem::path file = std::filesystem::read_symlink("/proc/self/exe", failure);
  if (failure) throw Error("cannot read /proc/self/exe: {}", failure.message());
  // The tarball's launcher runs the loader in lib/branchline, which is then the kernel's program.
  const bool is_loader = getauxval(AT_BASE) == 0 && file.filename() == "ld.so";
  return is_loader ? (file / "../../../bin/branchline").lexically_normal() : file;
}

std::optional<std::string> find_own_file(std::string_view name) {
  const std::filesystem::path folder = std::filesystem::path(own_program()).parent_path();
  for (const std::filesystem::path& place : {folder, folder.parent_path() / "lib/branchline"}) {
    std::error_code missing;
    if (std::filesystem::exists(place / name, missing)) return place / name;
  }
  return std::nullopt;
}

}  // namespace branchline
