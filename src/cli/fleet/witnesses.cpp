#include "cli/fleet/witnesses.h"

#include <algorithm>
#include <optional>

#include "archive/archive.h"
#include "base/contents.h"
#include "output/profile/gather.h"
#include "output/profile/matcher.h"

namespace branchline::cli::fleet {

using query::fleet::Witness;

void note_witness(const query::SessionOptions& input, bool seeks_lines,
                  query::fleet::Answer& answer) {
  const std::string& recording = input.source.path;
  std::optional<archive::Archive> archive;
  if (const auto file = Contents::open_stored(recording);
      file != nullptr && archive::Archive::starts_like_one(file->bytes())) {
    archive.emplace(InputFile(recording));
  }
  for (const auto& [key, counts] : answer.counts.binaries) {
    const auto has_lines = [&build = key.build](const archive::Archive::Member& member) {
      return member.key.role == archive::role::kLines &&
             query::counts::Build::with_id(member.key.build_id).id == build.id;
    };
    Witness::Has has = Witness::Has::kPaths;
    if (archive) {
      has = std::ranges::any_of(archive->members(), has_lines) ? Witness::Has::kDebugFile
                                                               : Witness::Has::kBinary;
    } else if (seeks_lines && output::profile::finds_lines(
                                  output::profile::recorded_file(key, counts.path), input.images)) {
      has = Witness::Has::kPathWithLines;
    }
    answer.witnesses[key.build.name()] = {has, recording};
  }
}

void consult_witnesses(const query::fleet::Answer& answer, query::SessionOptions options,
                       output::profile::Binaries& binaries) {
  std::map<std::string, std::set<std::string>> builds;  // by recording
  for (const auto& [build, witness] : answer.witnesses) {
    if (witness.has != Witness::Has::kPaths || binaries.takes_all() ||
        !options.images.symfs.empty()) {
      builds[witness.recording].insert(build);
    }
  }
  Warnings given_already;
  options.images.demangle = false;
  binaries.offer(options.images);
  for (const auto& [recording, wanted] : builds) {
    options.source.path = recording;
    if (query::counts::is_counts_file(recording)) {
      gather(options, {}, binaries, given_already);
      continue;
    }
    query::Session session(options, given_already);
    const history::History& history = session.source().history();
    output::profile::Matcher matcher(binaries);
    for (uint32_t file = 0; file < history.file_count(); ++file) {
      matcher.number_of(session.images().image(history.file(file)));
    }
    for (const auto& match : matcher.matches()) {
      if (!wanted.contains(match.key.build.name())) continue;
      binaries.saw(match.key.build, match.image->file(), session.source().search());
    }
  }
}

}  // namespace branchline::cli::fleet
