#include "files/build_id_cache.h"

#include <elf.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "base/descriptor.h"
#include "base/text.h"
#include "base/write_all.h"
#include "files/binary.h"

namespace branchline::files {
namespace {

constexpr mode_t kFolderMode = 0755;

bool is_file(const std::string& path) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

bool make_folder(const std::string& path) {
  return mkdir(path.c_str(), kFolderMode) == 0 || errno == EEXIST;
}

// Package managers replace a file and never write into it, so a second name keeps the old build at
// no cost. Elsewhere `cp` would change both.
bool can_share_inode(std::string_view name, const struct stat& status) {
  const auto lies_in = [&](std::string_view folder) { return name.starts_with(folder); };
  return status.st_uid == 0 && (status.st_mode & (S_ISUID | S_ISGID)) == 0 &&
         !lies_in("/usr/local/") &&
         std::ranges::any_of(
             std::initializer_list<std::string_view>{"/usr/", "/lib", "/bin/", "/sbin/"}, lies_in);
}

// The file appears whole or not at all, even to another recorder. `source` may be -1.
bool store(const std::string& path, Bytes bytes, mode_t mode, int source) {
  std::string partial = path + ".partial-XXXXXX";
  const Descriptor file(mkostemp(partial.data(), O_CLOEXEC));
  if (!file) return false;
  if ((ioctl(file.get(), FICLONE, source) == 0 || write_all(file.get(), bytes)) &&
      fchmod(file.get(), mode) == 0 && std::rename(partial.c_str(), path.c_str()) == 0) {
    return true;
  }
  const int cause = errno;
  unlink(partial.c_str());
  errno = cause;
  return false;
}

struct OpenBinary {
  OpenBinary(int descriptor, std::string_view build_id) : file(descriptor) {
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode)) return;
    binary = Binary::of(Contents::map(file, 0, status.st_size));
    if (binary != nullptr && !binary->fits(build_id)) binary.reset();
  }

  bool store_as(const std::string& path, std::string_view name) const {
    const std::string source = fmt::format("/proc/self/fd/{}", file);
    if (can_share_inode(name, status) &&
        linkat(AT_FDCWD, source.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0) {
      return true;
    }
    // No one may read the copy who could not read the file.
    const bool is_public = (status.st_mode & S_IROTH) != 0 && can_share_inode(name, status);
    return store(path, binary->bytes(), is_public ? 0644 : 0600, file);
  }

  int file;
  struct stat status = {};
  std::unique_ptr<Binary> binary;  // null unless it has the ID
};

}  // namespace

std::string build_id_path(std::string_view root, std::string_view build_id) {
  return fmt::format("{}/.build-id/{}/{}", root, hex_digits(build_id.substr(0, 1)),
                     hex_digits(build_id.substr(std::min<size_t>(1, build_id.size()))));
}

// Its section headers come last.
std::shared_ptr<const Contents> own_vdso() {
  const auto* start = reinterpret_cast<const uint8_t*>(getauxval(AT_SYSINFO_EHDR));
  if (start == nullptr) return nullptr;
  const auto header = load<Elf64_Ehdr>(start);
  return Contents::copy({start, header.e_shoff + size_t{header.e_shnum} * header.e_shentsize});
}

BuildIdCache::BuildIdCache() {
  const char* home = std::getenv("HOME");
  root_ = home != nullptr ? std::string(home) + "/.debug" : ".debug";
}

bool BuildIdCache::has_home() const {
  return root_.starts_with('/') && access(root_.substr(0, root_.rfind('/') + 1).c_str(), F_OK) == 0;
}

// An entry used to be the one file.
std::string BuildIdCache::path_of(std::string_view build_id, std::string_view kind) const {
  if (build_id.empty()) return {};
  const std::string entry = build_id_path(root_, build_id);
  return is_file(entry) ? entry : fmt::format("{}/{}", entry, kind);
}

bool BuildIdCache::has(std::string_view build_id, std::string_view kind) const {
  return is_file(path_of(build_id, kind));
}

void BuildIdCache::warn(Warnings& warnings) const {
  warnings.add(fmt::format("cannot keep the recorded binaries in {}: {}; -N does not try",
                           printable(root_), std::strerror(errno)));
}

std::string BuildIdCache::make_entry(std::string_view name, std::string_view build_id,
                                     Warnings& warnings) const {
  if (build_id.size() < 2 || !has_home()) return {};
  std::string link = build_id_path(root_, build_id);
  if (access(link.c_str(), F_OK) == 0) return is_file(link) ? "" : link;

  std::string entry;
  bool made = make_folder(root_);
  const std::string folders = fmt::format("{}/{}", name, hex_digits(build_id));
  for (size_t start = 0; start < folders.size();) {
    const std::string part = folders.substr(start, folders.find('/', start) - start);
    start += part.size() + 1;
    if (part.empty() || part == "." || part == "..") continue;
    entry += '/' + part;
    made = made && make_folder(root_ + entry);
  }
  made = made && make_folder(root_ + "/.build-id") && make_folder(link.substr(0, link.rfind('/')));
  // A link that is there already leads to a folder that has been removed.
  if (made && access(link.c_str(), F_OK) != 0) unlink(link.c_str());
  if (made && (symlink(("../.." + entry).c_str(), link.c_str()) == 0 || errno == EEXIST))
    return link;
  warn(warnings);
  return {};
}

void BuildIdCache::keep_binary(std::string_view name, std::string_view build_id, int file,
                               Warnings& warnings) const {
  if (build_id.empty() || has(build_id, "elf")) return;
  const OpenBinary code(file, build_id);
  const std::string entry = code.binary != nullptr ? make_entry(name, build_id, warnings) : "";
  if (entry.empty()) return;
  if (!code.store_as(entry + "/elf", name)) return warn(warnings);

  const std::string debug_path = build_id_path(kDebugRoot, build_id) + ".debug";
  const Descriptor debug_file(open(debug_path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  const OpenBinary debug(debug_file.get(), build_id);
  if (debug.binary != nullptr && !debug.store_as(entry + "/debug", debug_path)) warn(warnings);
}

void BuildIdCache::keep_bytes(std::string_view name, std::string_view build_id,
                              std::string_view kind, Bytes bytes, Warnings& warnings) const {
  if (has(build_id, kind)) return;
  const std::string entry = make_entry(name, build_id, warnings);
  if (!entry.empty() && !store(fmt::format("{}/{}", entry, kind), bytes, 0600, -1)) warn(warnings);
}

}  // namespace branchline::files
