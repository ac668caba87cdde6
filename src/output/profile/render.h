#pragma once

#include <string>
#include <vector>

#include "base/warnings.h"
#include "output/profile/binaries.h"
#include "output/profile/format.h"

namespace branchline::output::profile {

struct Rendered {
  Build build;
  Profile profile;
  std::string summary;
};

struct RenderOptions {
  const Format& format;
  const Settings& settings;
  files::ImageOptions places;  // of binaries that only a counts file names
  unsigned jobs = 1;
};

// Throws Error if the format cannot be made for the target, whatever its counts.
void check_target(const Format& format, const Settings& settings, const Target& target);

// Makes a profile of each binary in the set, and uses the set up. A binary that has none is an
// Error if it was named or if no other has one, and otherwise a warning.
std::vector<Rendered> render(CountSet& counts, const Binaries& binaries,
                             const RenderOptions& options, Warnings& warnings);

// A line for each binary.
std::string list_text(const CountSet& counts);

}  // namespace branchline::output::profile
