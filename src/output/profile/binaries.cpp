#include "output/profile/binaries.h"

#include <algorithm>

#include "base/error.h"

namespace branchline::output::profile {

Binaries::Binaries(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    const Target& target = named_.emplace_back(path);
    if (named(target.build()) != &target) named_.pop_back();
  }
}

const Target* Binaries::named(const Build& build) const {
  const auto found = std::ranges::find(named_, build, &Target::build);
  return found != named_.end() ? &*found : nullptr;
}

void Binaries::offer(files::ImageOptions& places) const {
  for (const Target& target : named_) {
    if (!target.is_module()) places.spare_binaries.push_back(target.image().file().path);
  }
}

void Binaries::saw(const Build& build, const history::File& recorded,
                   const files::ImageOptions& places) {
  const auto target = std::ranges::find(named_, build, &Target::build);
  if (target != named_.end()) return target->also_search(places, recorded);
  // The rest of it points into the recording.
  const history::File file{.path = recorded.path,
                           .build_id = recorded.build_id,
                           .kernel = recorded.kernel,
                           .kind = recorded.kind,
                           .long_name = recorded.long_name,
                           .short_name = recorded.short_name,
                           .pid = recorded.pid};
  const auto [entry, is_new] = sightings_.try_emplace(build, Sighting{file, places});
  Sighting& known = entry->second;
  if (is_new ||
      (known.file.path == file.path && known.places.provider.archive == places.provider.archive))
    return;
  // One copy of a build may be stripped, and another not.
  if (!known.has_lines) known.has_lines = finds_lines(known.file, known.places);
  if (!*known.has_lines && finds_lines(file, places)) known = {file, places, true};
}

std::unique_ptr<Target> Binaries::find(const CountSet::Key& key, const std::string& path,
                                       const files::ImageOptions& places) const {
  const auto seen = sightings_.find(key.build);
  auto target = seen != sightings_.end()
                    ? std::make_unique<Target>(seen->second.file, seen->second.places)
                    : std::make_unique<Target>(recorded_file(key, path), places);
  if (target->build() != key.build) {
    throw Error("{} is not the build that ran; name that with --binary", target->name());
  }
  return target;
}

bool finds_lines(const history::File& file, const files::ImageOptions& places) {
  return symbols::Finder(places).find_dwarf(file) != nullptr;
}

history::File recorded_file(const CountSet::Key& key, const std::string& path) {
  using Kind = history::File::Kind;
  history::File file{.path = path,
                     .build_id = key.build.id,
                     .kernel = !key.anchor.empty(),
                     .long_name = path,
                     .short_name = path.substr(path.rfind('/') + 1)};
  if (path == "[vdso]") file.kind = Kind::kVdso;
  if (file.kernel)
    file.kind = key.anchor == CountSet::kModuleAnchor ? Kind::kModule : Kind::kKernel;
  return file;
}

}  // namespace branchline::output::profile
