#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "output/profile/target.h"
#include "query/counts/binary_counts.h"

namespace branchline::output::profile {

using query::counts::Build;
using query::counts::CountSet;

// The binaries that are wanted: those that the user named, or else all that ran.
class Binaries {
 public:
  // Throws Error if one is not a binary. Copies of one build count once.
  explicit Binaries(const std::vector<std::string>& paths);

  bool takes_all() const { return named_.empty(); }
  const std::deque<Target>& named() const { return named_; }
  // Null unless it was named.
  const Target* named(const Build& build) const;
  // Lets the named ones stand in for recorded files that are gone.
  void offer(files::ImageOptions& places) const;

  // Notes where a recording's files are, which is where debug information may be too.
  void saw(const Build& build, const history::File& recorded, const files::ImageOptions& places);
  // Looks for one that was not named. Throws Error if it is not found. Safe to use from any thread.
  std::unique_ptr<Target> find(const CountSet::Key& key, const std::string& path,
                               const files::ImageOptions& places) const;

 private:
  struct Sighting {
    history::File file;
    files::ImageOptions places;
    std::optional<bool> has_lines;
  };

  std::deque<Target> named_;
  std::map<Build, Sighting> sightings_;
};

// Whether there is debug information for a file.
bool finds_lines(const history::File& file, const files::ImageOptions& places);

// The file that counts are of, as a recording would have it.
history::File recorded_file(const CountSet::Key& key, const std::string& path);

}  // namespace branchline::output::profile
