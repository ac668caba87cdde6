#include "output/pack/unpack.h"

#include <unistd.h>

#include <filesystem>
#include <map>
#include <set>

#include "base/error.h"
#include "base/staged_file.h"
#include "base/text.h"
#include "files/build_id_cache.h"
#include "perfdata/format.h"

namespace branchline::output::pack {
namespace {

using Member = archive::Archive::Member;
namespace fs = std::filesystem;
namespace role = archive::role;

// Where perf would look for it, or empty.
std::string usual_place(const archive::FileKey& key, bool in_directory) {
  if (in_directory &&
      (key.role == role::kKcore || (key.role == role::kKallsyms && key.name == "kcore"))) {
    return fmt::format("perf.data/kcore_dir/{}", key.role);
  }
  if (key.role == role::kKallsyms) return "kallsyms";
  if (key.build_id.size() < 2 || key.build_id.size() > perfdata::kBuildIdSize) return {};
  const std::string cached = files::build_id_path(".debug", key.build_id);
  if (key.role == role::kCode) return cached + (key.name == "[vdso]" ? "/vdso" : "/elf");
  if (key.role == role::kSymbols) return cached + "/debug";
  if (key.role == role::kLines || key.role == role::kSharedLines) {
    return files::build_id_path(files::kDebugRoot.substr(1), key.build_id) + ".debug";
  }
  return {};
}

class Unpacker {
 public:
  Unpacker(const archive::Archive& archive, fs::path folder)
      : archive_(archive), folder_(std::move(folder)) {
    const auto parts = archive.recording_parts();
    bool has_kcore = false;
    for (const Member& member : archive.members()) has_kcore |= member.key.role == role::kKcore;
    is_directory_ = parts.size() > 1 || parts[0]->key.name == archive::layout::kDirectoryHead;
    has_kcore_dir_ = is_directory_ && has_kcore;
  }

  // Returns the path, from the folder on.
  std::string write(const Member& member) {
    const auto earlier = first_paths_.find(member.file);
    std::string path =
        member.key.role == role::kRecording ? next_part() : usual_place(member.key, has_kcore_dir_);
    const bool is_alias = earlier != first_paths_.end();
    if (const auto taken = files_.find(path); taken != files_.end()) {
      if (taken->second == member.file) return path;
      path.clear();
    }
    if (is_alias && (path.empty() || member.key.role == role::kSymbols)) return earlier->second;
    if (path.empty()) path = fmt::format("files/{}", member.file);

    const fs::path target = folder_ / path;
    fs::create_directories(target.parent_path());
    // A file with many names takes its room once.
    if (!is_alias) {
      extract(member, target);
    } else if (link((folder_ / earlier->second).c_str(), target.c_str()) != 0) {
      throw system_error("cannot create " + target.string());
    }
    first_paths_.try_emplace(member.file, path);
    files_.try_emplace(path, member.file);
    return path;
  }

 private:
  std::string next_part() {
    const size_t part = parts_++;
    if (!is_directory_) return "perf.data";
    return part == 0 ? "perf.data/data" : fmt::format("perf.data/data.{}", part - 1);
  }

  void extract(const Member& member, const fs::path& target) const {
    StagedFile staged(target, StagedFile::Access::kPrivate);
    archive_.extract(member, staged.descriptor(), target);
    staged.publish();
  }

  const archive::Archive& archive_;
  fs::path folder_;
  bool is_directory_ = false;
  bool has_kcore_dir_ = false;
  size_t parts_ = 0;
  std::map<uint32_t, std::string> first_paths_;  // by file
  std::map<std::string, uint32_t> files_;        // by path
};

}  // namespace

std::string list(const archive::Archive& archive) {
  std::string text = fmt::format("{:>12} {:>12}  {:<12} {:<40} {}\n", "size", "stored", "role",
                                 "build ID", "name");
  std::set<uint32_t> seen;
  for (const auto& [key, file, size, stored_size] : archive.members()) {
    append(text, "{:>12} {:>12}  {:<12} {:<40} {}\n", size,
           seen.insert(file).second ? stored_size : 0, printable(key.role),
           key.build_id.empty() ? "-" : hex_digits(key.build_id), printable(key.name));
  }
  return text;
}

std::string unpack(const archive::Archive& archive, const std::string& folder,
                   std::vector<std::string>& problems) {
  std::error_code failure;
  fs::create_directory(folder, failure);
  if (failure) throw Error("cannot create {}: {}", folder, failure.message());
  if (!fs::is_empty(folder)) throw Error("{} is not empty", folder);
  Unpacker unpacker(archive, folder);
  std::string text;
  for (const Member& member : archive.members()) {
    try {
      const std::string path = unpacker.write(member);
      append(text, "{}\t{}\t{}\n", path, printable(member.key.role), printable(member.key.name));
    } catch (const Error& error) {
      problems.push_back(fmt::format("{} {}: {}", printable(member.key.role),
                                     printable(member.key.name), error.what()));
    }
  }
  return text;
}

}  // namespace branchline::output::pack
