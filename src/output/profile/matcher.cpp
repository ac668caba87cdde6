#include "output/profile/matcher.h"

#include <algorithm>

#include "query/counts/targets.h"

namespace branchline::output::profile {

std::optional<Build> Matcher::build_of(const symbols::Image& image) const {
  using Kind = history::File::Kind;
  const history::File& file = image.file();
  if (file.kind != Kind::kProgram && file.kind != Kind::kVdso && file.kind != Kind::kKernel &&
      file.kind != Kind::kModule) {
    return std::nullopt;
  }
  if (!file.build_id.empty()) return Build::with_id(file.build_id);
  // The recording does not say which build ran, so the file that is found for it decides.
  if (file.core == nullptr && !image.segments().empty()) {
    if (const auto binary = files::Binary::view(image.bytes())) return Build::of(*binary);
  }
  for (const Target& target : binaries_.named()) {
    if (file.kernel && target.is_namesake(file)) return target.build();
  }
  return std::nullopt;
}

uint32_t Matcher::number_of(const symbols::Image& image) {
  const std::lock_guard lock(mutex_);
  const auto [number, is_new] = numbers_.try_emplace(&image, query::counts::kNoTarget);
  if (!is_new) return number->second;
  const std::optional<Build> build = build_of(image);
  if (!build || (!binaries_.takes_all() && binaries_.named(*build) == nullptr))
    return number->second;

  const history::File& file = image.file();
  const bool is_module = file.kind == history::File::Kind::kModule;
  const Match match{{*build, is_module ? std::string(CountSet::kModuleAnchor) : file.anchor_symbol},
                    !file.build_id.empty(),
                    &image};
  const auto known = std::ranges::find_if(matches_, [&](const Match& other) {
    return other.key == match.key && other.has_build_id == match.has_build_id;
  });
  number->second = known - matches_.begin();
  if (known == matches_.end()) {
    matches_.push_back(match);
  } else if (file.index < known->image->file().index) {
    known->image = &image;
  }
  return number->second;
}

}  // namespace branchline::output::profile
