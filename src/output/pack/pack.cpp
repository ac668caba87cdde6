#include "output/pack/pack.h"

#include <elf.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <utility>

#include "archive/archive.h"
#include "base/error.h"
#include "base/input_file.h"
#include "output/pack/excerpt_file.h"
#include "output/pack/needs.h"

namespace branchline::output::pack {
namespace {

using archive::FileKey;
namespace role = archive::role;

constexpr int kRecordingLevel = 5;  // it may have gigabytes

// Code repays more effort, for as long as that takes seconds.
int level_for_code(Bytes bytes) { return bytes.size() <= 16 << 20 ? 17 : 13; }

// A file that has been found, with a key of its own.
struct Found {
  std::string role;
  std::string name;
  std::string build_id;
  std::shared_ptr<const Contents> contents;
};

// Tells files apart, so that one with several names or roles is stored once.
std::vector<size_t> fingerprint(const Contents& contents) {
  constexpr size_t kPart = 4 << 20;
  const std::string_view text = contents.text();
  std::vector<size_t> words = {text.size()};
  for (size_t at = 0; at < text.size(); at += kPart) {
    words.push_back(std::hash<std::string_view>()(text.substr(at, kPart)));
    contents.release();
  }
  return words;
}

class Packer {
 public:
  Packer(const PackSettings& settings, const archive::ArchiveWriter::Sink& sink, unsigned jobs)
      : settings_(settings), writer_(sink, jobs) {}

  void add_recording(const perfdata::Recording& recording,
                     const std::function<void(std::optional<double>)>& on_progress) {
    uint64_t size = 0;
    for (const auto& part : recording.parts()) size += part.input.bytes().size();
    if (recording.parts().size() > archive::layout::kMostRecordingParts) {
      throw Error("{}: an archive holds a recording of at most {} files", recording.name(),
                  archive::layout::kMostRecordingParts);
    }
    for (size_t i = 0; i < recording.parts().size(); ++i) {
      const InputFile& input = recording.parts()[i].input;
      const auto done = [&](Bytes bytes) {
        input.release(bytes);
        totals_.original_size += bytes.size();
        if (on_progress) on_progress(static_cast<double>(totals_.original_size) / size);
      };
      const int level = settings_.level.value_or(kRecordingLevel);
      writer_.add_member({role::kRecording, part_name(recording, i)},
                         writer_.add_file(input.bytes(), level, input.modified(), done));
    }
  }

  void add_excerpt(const InputFile& file) {
    const int level = settings_.level.value_or(kRecordingLevel);
    const auto done = [&](Bytes bytes) { file.release(bytes); };
    writer_.add_member({role::kRecording, "perf.data"},
                       writer_.add_file(file.bytes(), level, file.modified(), done));
    totals_.original_size += file.bytes().size();
  }

  void add(const Found& found) {
    if (!keys_.emplace(found.role, found.name, found.build_id).second) return;
    const Contents& contents = *found.contents;
    const auto [file, is_new] = files_.try_emplace(fingerprint(contents));
    if (is_new) {
      const int level = settings_.level.value_or(level_for_code(contents.bytes()));
      file->second =
          writer_.add_file(contents.bytes(), level, 0, [&](Bytes) { contents.release(); });
      ++totals_.files;
      totals_.original_size += contents.bytes().size();
    }
    writer_.add_member({found.role, found.name, found.build_id}, file->second);
  }

  PackTotals finish() {
    totals_.size = writer_.finish();
    return totals_;
  }

 private:
  static std::string part_name(const perfdata::Recording& recording, size_t part) {
    if (part != 0) return fmt::format("data.{}", part - 1);
    const bool is_directory =
        recording.archive() != nullptr
            ? recording.archive()->recording_parts()[0]->key.name == archive::layout::kDirectoryHead
            : recording.parts().front().input.name() != recording.name();
    return std::string(is_directory ? archive::layout::kDirectoryHead : "perf.data");
  }

  const PackSettings& settings_;
  archive::ArchiveWriter writer_;
  std::set<std::tuple<std::string, std::string, std::string>> keys_;
  std::map<std::vector<size_t>, uint32_t> files_;  // by fingerprint
  PackTotals totals_;
};

void require_recording(const query::Session& session) {
  if (session.recording() != nullptr) return;
  throw Error("{}: only a perf.data recording can be archived", session.options().source.path);
}

// Nothing if all of the recording is wanted.
std::optional<InputFile> cut_window(const query::SessionOptions& input, Warnings& warnings) {
  if (input.times.empty()) return std::nullopt;
  if (is_pipe(input.source.path)) {
    throw UsageError("--time reads the recording twice, so save it in a file first");
  }
  query::Session session(input, warnings);
  require_recording(session);
  return write_excerpt(*session.recording(), query::plan_excerpt(session), warnings);
}

}  // namespace

PackTotals pack(query::SessionOptions input, const PackSettings& settings,
                const archive::ArchiveWriter::Sink& sink, Warnings& warnings) {
  const std::optional<InputFile> excerpt = cut_window(input, warnings);
  std::vector<Found> found;
  input.times.clear();
  input.source.decode = false;
  input.images.provider.on_found = [&](const FileKey& key,
                                       std::shared_ptr<const Contents> contents) {
    found.push_back({std::string(key.role), std::string(key.name), std::string(key.build_id),
                     std::move(contents)});
  };
  query::Session session(input, warnings);
  require_recording(session);
  const std::vector<NeededFile> needed = needed_files(session.source(), settings.all_files);

  Packer packer(settings, sink, input.jobs);
  if (excerpt) {
    packer.add_excerpt(*excerpt);
  } else {
    packer.add_recording(*session.recording(), input.on_progress);
  }
  const auto add_found = [&](bool is_code) {
    for (const Found& one : std::exchange(found, {})) {
      // A database that was mapped has neither code nor symbols, and is not ours to pass on.
      if (is_code || one.role != role::kCode || one.contents->text().starts_with(ELFMAG)) {
        packer.add(one);
      }
    }
  };
  add_found(true);
  const bool has_trace = session.source().has_trace();
  for (const auto [file, is_code] : needed) {
    const std::string problem = session.images().fetch_all(*file, has_trace && !file->kernel);
    if (is_code && !problem.empty()) warnings.add("left out of the archive: " + problem);
    add_found(is_code);
  }
  // What an earlier archive holds may be the last copy, whether or not this release has a use for
  // it.
  if (const auto& earlier = session.recording()->archive()) {
    for (const archive::Archive::Member& member : earlier->members()) {
      const auto [role, name, build_id] = member.key;
      if (role == role::kRecording) continue;
      packer.add(
          {std::string(role), std::string(name), std::string(build_id), earlier->open(member)});
    }
  }
  return packer.finish();
}

}  // namespace branchline::output::pack
