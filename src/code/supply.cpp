#include "code/supply.h"

#include "perfdata/archive.h"

namespace branchline::code {

std::shared_ptr<const Contents> Supply::get(const perfdata::FileKey& key, const Search& search,
                                            bool named_by_user) const {
  std::shared_ptr<const Contents> found;
  const bool asks_archive = archive != nullptr && !named_by_user;
  if (const perfdata::Archive::Member* member = asks_archive ? archive->find(key) : nullptr) {
    found = archive->open(*member);
  } else if (!asks_archive || !key.build_id.empty() || has_recorded_root) {
    found = search();
  }
  if (found != nullptr && on_found) on_found(key, found);
  return found;
}

}  // namespace branchline::code
