#include "perfdata/backup.h"

#include <sys/stat.h>

#include <cstdio>
#include <filesystem>
#include <utility>

#include "base/error.h"
#include "base/links.h"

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

std::string unused_name(const std::string& wanted) {
  std::string name = wanted;
  struct stat status{};
  for (int number = 1; lstat(name.c_str(), &status) == 0; ++number) {
    name = fmt::format("{}.{}", wanted, number);
  }
  return name;
}

bool move(const std::string& from, const std::string& to) {
  return std::rename(from.c_str(), to.c_str()) == 0;
}

uint64_t inode_of(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

}  // namespace

Backup::Backup(std::string path) : path_(std::move(path)) {
  std::error_code error;
  while (path_.size() > 1 && path_.ends_with('/')) path_.pop_back();
  const bool is_file = fs::is_regular_file(path_, error) && !fs::is_empty(path_, error);
  if (!is_kcore_folder(path_) && !(is_file && follow_links(path_))) {
    was_free_ = !fs::exists(path_, error);
    path_ = follow_links(path_).value_or(path_);
    return;
  }
  old_ = path_ + ".old";
  const fs::file_status in_the_way = fs::symlink_status(old_, error);
  if (fs::exists(in_the_way) && (!fs::is_directory(in_the_way) || is_kcore_folder(old_))) {
    older_ = unused_name(path_ + ".older");
    if (!move(old_, older_)) throw system_error("cannot rename " + old_);
  }
  if (move(path_, old_)) return;
  const Error failure = system_error(fmt::format("cannot rename {} to {}", path_, old_));
  if (!older_.empty()) move(older_, old_);
  throw Error("{}", failure.what());
}

void Backup::note_created() { created_ = inode_of(path_); }

void Backup::confirm() {
  std::error_code error;
  if (!std::exchange(is_settled_, true) && !older_.empty()) fs::remove_all(older_, error);
}

std::string Backup::undo(bool keep_new) {
  // Another recorder may have taken the names over since.
  if (std::exchange(is_settled_, true) || !was_free_ || inode_of(path_) != created_) return path_;
  std::string place = path_;
  std::error_code error;
  if (!keep_new) {
    if (created_ != 0) fs::remove_all(path_, error);
  } else if (!old_.empty()) {
    place = unused_name(path_ + ".failed");
    if (!move(path_, place)) return path_;
  }
  if (!old_.empty() && move(old_, path_) && !older_.empty()) move(older_, old_);
  return place;
}

}  // namespace branchline::perfdata
