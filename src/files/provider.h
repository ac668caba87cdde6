#pragma once

#include <functional>
#include <memory>

#include "archive/format.h"
#include "base/contents.h"

namespace branchline::archive {
class Archive;
}

namespace branchline::files {

// Everything that a recording needs from outside itself comes through here, so that `archive` can
// collect it and an archive can serve it. Keys come from the recording alone: they must be the same
// on any machine, with any options, and in every later release. Safe to use from any thread.
struct FileProvider {
  using Search = std::function<std::shared_ptr<const Contents>()>;

  // `search` looks on this machine, and returns null if it finds nothing. A file that the user
  // named comes before the archive's.
  std::shared_ptr<const Contents> get(const archive::FileKey& key, const Search& search,
                                      bool named_by_user = false) const;

  std::shared_ptr<const archive::Archive> archive;  // null unless the input is one
  // An archive was made elsewhere or earlier, so what has no build ID is not looked for here,
  // unless the user has said where the recorded machine's files are.
  bool has_recorded_root = false;
  std::function<void(const archive::FileKey&, std::shared_ptr<const Contents>)> on_found;
};

}  // namespace branchline::files
