#include "files/provider.h"

#include "archive/archive.h"

namespace branchline::files {

std::shared_ptr<const Contents> FileProvider::get(const archive::FileKey& key, const Search& search,
                                                  bool named_by_user) const {
  std::shared_ptr<const Contents> found;
  const bool asks_archive = archive != nullptr && !named_by_user;
  if (const archive::Archive::Member* member = asks_archive ? archive->find(key) : nullptr) {
    found = archive->open(*member);
  } else if (!asks_archive || !key.build_id.empty() || has_recorded_root) {
    found = search();
  }
  if (found != nullptr && on_found) on_found(key, found);
  return found;
}

}  // namespace branchline::files
