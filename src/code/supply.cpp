#include "code/supply.h"

#include "perfdata/archive.h"

namespace branchline::code {

std::shared_ptr<const Contents> Supply::get(const perfdata::FileKey& key, const Search& search,
                                            bool named_by_user) const {
  std::shared_ptr<const Contents> found;
  if (archive == nullptr || named_by_user) {
    found = search();
  } else if (const perfdata::Archive::Member* member = archive->find(key)) {
    found = archive->open(*member);
  } else if (!key.build_id.empty() || has_recorded_root) {
    found = search();
  }
  if (found != nullptr && on_found) on_found(key, found);
  return found;
}

}  // namespace branchline::code
