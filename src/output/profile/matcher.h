#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "output/profile/binaries.h"

namespace branchline::output::profile {

// Tells which of the wanted binaries the files of one recording are.
class Matcher {
 public:
  struct Match {
    CountSet::Key key;
    bool has_build_id;            // in the recording, so that it is sure to be this build
    const symbols::Image* image;  // the first of those that are this binary
  };

  explicit Matcher(const Binaries& binaries) : binaries_(binaries) {}

  // A query::counts::TargetOf.
  uint32_t number_of(const symbols::Image& image);
  // By number.
  const std::vector<Match>& matches() const { return matches_; }

 private:
  std::optional<Build> build_of(const symbols::Image& image) const;

  const Binaries& binaries_;
  std::mutex mutex_;
  std::vector<Match> matches_;
  std::map<const symbols::Image*, uint32_t> numbers_;
};

}  // namespace branchline::output::profile
