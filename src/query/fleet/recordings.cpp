#include "query/fleet/recordings.h"

#include <fcntl.h>
#include <glob.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>

#include "archive/archive.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "base/text.h"
#include "formats/table.h"
#include "perfdata/format.h"

namespace branchline::query::fleet {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kNotAFile = "is not a file; save the recording in one";

// Empty unless the path is such an input as a snapshot.
std::vector<std::string> standalone_parts(const std::string& path) {
  for (const input::Format* format : formats::all()) {
    if (format->standalone_files == nullptr) continue;
    try {
      if (auto files = format->standalone_files(path); !files.empty()) return files;
    } catch (const Error&) {
      return {path};  // opening it will say what is wrong
    }
  }
  return {};
}

// A damaged recording must be listed, so the name counts for as much as the first bytes.
bool looks_like_a_recording(const fs::directory_entry& entry) {
  const fs::path& path = entry.path();
  if (path.extension() == ".data" || path.extension() == ".bla") return true;
  std::error_code ignored;
  if (!entry.is_regular_file(ignored)) return false;
  std::array<uint8_t, archive::layout::kHeaderSize> start{};
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file || read(file.get(), start.data(), start.size()) < 0) return true;
  const auto magic = load<uint64_t>(start.data());
  return magic == perfdata::kMagic || magic == byte_swap(perfdata::kMagic) ||
         archive::Archive::starts_like_one(start);
}

// As `record --kcore` and `record --threads` write it.
bool is_one_recording(const fs::path& folder) {
  std::error_code ignored;
  return (fs::is_regular_file(folder / "data", ignored) &&
          (fs::exists(folder / "data.0", ignored) || fs::exists(folder / "kcore_dir", ignored))) ||
         !standalone_parts(folder).empty();
}

// No two runs start alike for a whole block: their headers have the size, and their records times.
bool is_archive_of(const std::string& path, const fs::path& recording) try {
  const archive::Archive archive{InputFile(path)};
  const archive::Archive::Member& stored = *archive.recording_parts().front();
  const InputFile file(fs::is_directory(recording) ? recording / "data" : recording);
  const std::vector<uint8_t> start = archive.start_of(stored);
  return stored.size == file.bytes().size() && !start.empty() &&
         as_text(file.bytes()).starts_with(as_text(start));
} catch (const Error&) {
  return false;  // reading it will say what is wrong
}

Recording measured(const std::string& path) {
  uint64_t size = 0;
  for (const std::string& part : parts_of(path)) {
    std::error_code failure;
    if (const uint64_t bytes = fs::file_size(part, failure); !failure) size += bytes;
  }
  return {path, size};
}

class RecordingSearch {
 public:
  void add_name(const std::string& name) {
    if (name == "-") {
      found_.missing.try_emplace(name, kNotAFile);
      return;
    }
    std::error_code ignored;
    if (name.find_first_of("*?[") == name.npos || fs::exists(name, ignored)) {
      if (!add_path(name)) found_.missing.try_emplace(name, "the folder holds no recording");
      return;
    }
    glob_t matches{};
    const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&matches, globfree);
    glob(name.c_str(), 0, nullptr, &matches);
    if (matches.gl_pathc == 0) found_.missing.try_emplace(name, "no file matches");
    for (const char* match : std::span(matches.gl_pathv, matches.gl_pathc)) add_name(match);
  }

  Found finish() {
    drop_archived();
    for (const auto& [real, path] : paths_) found_.recordings.push_back(measured(path));
    std::ranges::sort(found_.recordings, {}, &Recording::path);
    return std::move(found_);
  }

 private:
  // `archive` writes its file beside the recording. That one is kept, since it has the binaries.
  void drop_archived() {
    found_.repeated += std::erase_if(paths_, [this](const auto& recording) {
      const auto archive = paths_.find(recording.first + ".bla");
      if (archive == paths_.end()) return false;
      if (!is_archive_of(archive->first, recording.first)) {
        found_.unlike_archives.push_back(archive->second);
        return false;
      }
      found_.archived[archive->second] = measured(recording.second);
      return true;
    });
  }

  // Returns whether it gave a recording or a complaint.
  bool add_path(const std::string& path) {
    std::error_code failure;
    const fs::file_status status = fs::status(path, failure);
    if (!failure && !fs::is_directory(status) && !fs::is_regular_file(status)) {
      found_.missing.try_emplace(path, kNotAFile);
      return true;
    }
    const fs::path real = failure ? fs::path() : fs::canonical(path, failure);
    if (failure) {
      found_.missing.try_emplace(path, failure.message());
      return true;
    }
    if (fs::is_directory(status) && !is_one_recording(path)) return add_folder(path, real);
    const auto [known, is_new] = paths_.try_emplace(real, path);
    known->second = std::min(known->second, path);
    found_.repeated += is_new ? 0 : 1;
    return true;
  }

  bool add_folder(const std::string& folder, const fs::path& real) {
    if (std::ranges::find(open_folders_, real) != open_folders_.end()) return false;
    open_folders_.push_back(real);
    bool has_any = false;
    std::error_code failure;
    for (fs::directory_iterator at(folder, failure), end; at != end; at.increment(failure)) {
      // Such as the build ID cache, what is still being written, and what `record` has replaced.
      const std::string name = at->path().filename();
      if (name.starts_with('.') || name.find(".partial-") != name.npos || name.ends_with(".old"))
        continue;
      std::error_code ignored;
      if (at->is_directory(ignored) || looks_like_a_recording(*at)) {
        has_any = add_path(at->path()) || has_any;
      }
    }
    open_folders_.pop_back();
    if (failure) found_.missing.try_emplace(folder, failure.message());
    return has_any || failure;
  }

  Found found_;
  std::map<std::string, std::string> paths_;  // by where they lead
  std::vector<fs::path> open_folders_;        // to which a link may lead back
};

}  // namespace

Found find_recordings(const std::vector<std::string>& names) {
  RecordingSearch search;
  for (const std::string& name : names) search.add_name(name);
  return search.finish();
}

std::vector<std::string> parts_of(const std::string& recording) {
  std::vector<std::string> parts = standalone_parts(recording);
  if (parts.empty()) {
    std::error_code failure;
    for (fs::recursive_directory_iterator at(recording, failure), end; at != end;
         at.increment(failure)) {
      parts.push_back(at->path());
    }
  }
  parts.push_back(recording);
  return parts;
}

std::vector<std::span<const Recording>> in_batches(std::span<const Recording> recordings,
                                                   size_t workers) {
  constexpr uint64_t kShareOfRest = 3;  // of each worker's
  constexpr uint64_t kFewestForWorker = 4;
  // Work is counted in bytes. Opening a recording is worth some, and a task may take some seconds.
  constexpr uint64_t kWorkToOpen = 1 << 20;
  constexpr uint64_t kMostWork = 512 << 20;
  constexpr uint64_t kLittleWork = 64 << 20;  // less would keep a large cluster's scheduler busy
  uint64_t all = 0;
  for (const Recording& recording : recordings) all += kWorkToOpen + recording.size;
  const uint64_t least = std::min(all / (kFewestForWorker * workers), kLittleWork);

  std::vector<std::span<const Recording>> batches;
  for (uint64_t rest = all; !recordings.empty();) {
    const uint64_t share = std::clamp(rest / (kShareOfRest * workers), least, kMostWork);
    size_t count = 0;
    uint64_t work = 0;
    while (count < recordings.size() && (count == 0 || work < share))
      work += kWorkToOpen + recordings[count++].size;
    rest -= work;
    batches.push_back(recordings.first(count));
    recordings = recordings.subspan(count);
  }
  return batches;
}

}  // namespace branchline::query::fleet
